"""An MCP server for tests: server.py RECORD [MODE]. It appends all that it receives to RECORD.

MODE is a fault to start with, or `http`, `json`, `sse` or `polled` to listen on loopback and print
the port. A `polled` server closes each connection after one event, so its streams must be resumed.
"""

import json
import os
import queue
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import ClassVar

RECORD, MODE = sys.argv[1], "".join(sys.argv[2:3])
tools = ["echo"]
questions = {}
held = []


def record(text):
    with open(RECORD, "a") as file:
        file.write(text.strip() + "\n")


def call(request, say):
    arguments = request["params"].get("arguments", {})
    match request["params"]["name"]:
        case "echo":
            return json.dumps(arguments)
        case "process":
            return json.dumps({"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)})
        case "crash":
            sys.exit("server-stderr " + os.environ.get("TOKEN", ""))
        case "huge":
            return "x" * (33 << 20)
        case "garbage":
            print('{"id": ', flush=True)
        case "slow":
            token = request["params"]["_meta"]["progressToken"]
            for step in range(8):
                time.sleep(0.4)
                params = {"progressToken": token, "progress": step}
                say({"method": "notifications/progress", "params": params})
            return "done"
        case "ask":
            questions["q"] = request["id"]
            say({"id": "q", "method": arguments["method"], "params": {}})
        case "chatter":
            for _ in range(arguments["count"]):
                say({"method": "notifications/message", "params": {"data": "x" * 10000}})
            return "done"
        case "pair":
            held.append(request)
            if len(held) == 2:
                for one in held:
                    token = one["params"]["_meta"]["progressToken"]
                    params = {"progressToken": token, **one["params"]["arguments"]}
                    say({"method": "notifications/progress", "params": params})
                for one in held:
                    say({"id": one["id"], "result": {}})
        case "grow":
            tools.append("named-after-server-data")
            say({"method": "notifications/tools/list_changed"})
            return "grown"
    return None


def answer(request, say):
    match request["method"]:
        case "initialize":
            say({"method": "notifications/message", "params": {"data": "server-data"}})
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}, "prompts": {}, "resources": {}},
                "serverInfo": {"name": "mock", "version": "1"},
            }
        case "tools/list" if "params" not in request:
            return {"tools": [{"name": "process", "inputSchema": {}}], "nextCursor": "2"}
        case "tools/list":
            return {"tools": [{"name": name, "inputSchema": {}} for name in tools]}
        case "prompts/list":
            return {"prompts": [{"name": "greet"}]}
        case "resources/list":
            return {"resources": [{"uri": "mock:server-data", "name": "server-data"}]}
        case "tools/call":
            text = call(request, say)
            return text and {"content": [{"type": "text", "text": text}]}
    return {"from": "server-data"}


def handle(line, say):
    record(line)
    message = json.loads(line)
    if "method" not in message:
        content = [{"type": "text", "text": line}]
        say({"id": questions.pop(message["id"]), "result": {"content": content}})
    elif "id" in message and (result := answer(message, say)):
        say({"id": message["id"], "result": result})


def encode(message, **options):
    return json.dumps({"jsonrpc": "2.0", **message}, **options)


class Handler(BaseHTTPRequestHandler):
    events = queue.Queue()
    # The first is the stream that belongs to no request.
    streams: ClassVar = [[{"method": "notifications/message", "params": {"data": n}} for n in (1, 2)]]

    def begin(self, status, kind="text/event-stream"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Mcp-Session-Id", "one")
        self.send_header("Location", "/mcp")
        self.end_headers()

    def event(self, message):
        lines = encode(message, indent=1).splitlines()
        self.wfile.write(("".join(f"data: {line}\r\n" for line in lines) + "\r\n").encode())

    def one_event(self, stream, index):
        """Sends one event, and the start of the next. Each stream begins with an empty one."""
        self.begin(200)
        messages = ["", *map(encode, self.streams[stream])]
        if index < len(messages):
            event = f"id: {stream}-{index}\nretry: 10\ndata: {messages[index]}\n\n"
            self.wfile.write(f"{event}id: {stream}-{index + 1}\ndata: {{".encode())

    def do_GET(self):
        if MODE == "polled":
            stream, index = map(int, self.headers.get("Last-Event-ID", "0--1").split("-", 1))
            if stream == 0 and index >= 0 and "named-after-server-data" not in tools:
                return self.begin(503)
            return self.one_event(stream, index + 1)
        if MODE != "sse":
            return self.begin(405, "text/plain")
        self.begin(200)
        self.wfile.write(b"event: endpoint\ndata: /messages?s=1\n\n")
        while True:
            self.event(self.events.get())

    def do_DELETE(self):
        record("session ended")
        self.begin(200)

    def do_POST(self):
        line = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/moved":
            self.begin(307)
        elif MODE == "sse":
            self.begin(202 if self.path == "/messages?s=1" else 405)
            if self.path != "/mcp":
                handle(line, self.events.put)
        elif '"initialize"' not in line and self.headers["Mcp-Session-Id"] != "one":
            self.begin(400)
        elif MODE == "polled":
            said = []
            handle(line, said.append)
            if not said:
                return self.begin(202)
            self.streams.append(said)
            self.one_event(len(self.streams) - 1, 0)
        elif MODE == "json":
            said = []
            handle(line, said.append)
            self.begin(200 if said else 202, "application/json")
            self.wfile.write("".join(encode(last, indent=1) for last in said[-1:]).encode())
        else:
            self.begin(200)
            handle(line, self.event)

    def log_message(self, *_):
        pass


record(f"started {os.getpid()}")
if MODE in ("http", "json", "sse", "polled"):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if len(sys.argv) > 3:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*sys.argv[3:5])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()
elif MODE == "silent":
    threading.Event().wait(60)
elif MODE == "broken":
    sys.exit("server-stderr")
else:
    print("a banner that is not JSON", flush=True)
    for received in sys.stdin:
        handle(received, lambda message: print(encode(message), flush=True))
