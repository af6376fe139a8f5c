"""The measurements of bench-gates.sh: each one directly and from inside a run, in turns."""

import json
import os
import socket
import ssl
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable

ROUNDS = 5
BLOCK = bytes(1 << 20)
BLOCKS = 512
REQUEST = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"answer"}}\n'
TURN = {"role": "user", "content": [{"type": "text", "text": 'if name == "x":\n    run()\n' * 70}]}
CONVERSATION = json.dumps({"model": "m", "max_tokens": 1, "messages": [TURN] * 500}).encode()
EVENT = b"e\r\ndata: event\n\n\n\r\n"


def drain(peer: socket.socket) -> int:
    buffer, total = bytearray(len(BLOCK)), 0
    while count := peer.recv_into(buffer):
        total += count
    return total


def flood(peer: socket.socket) -> None:
    for _ in range(BLOCKS):
        peer.sendall(BLOCK)
    peer.shutdown(socket.SHUT_WR)


def serve(listener: socket.socket) -> None:
    """The first byte of a connection chooses the service."""
    while True:
        with listener.accept()[0] as peer:
            match peer.recv(4096)[:1]:
                case b"e":
                    peer.sendall(b"e")
                    while data := peer.recv(4096):
                        peer.sendall(data)
                case b"d":
                    flood(peer)
                case b"u":
                    drain(peer)
                case _:
                    peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")


def serve_model(listener: socket.socket) -> None:
    """Answers each request with one event, and ends the answer 5 ms later."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("host.pem", "host.key")
    while True:
        with context.wrap_socket(listener.accept()[0], server_side=True) as peer:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with peer.makefile("rb") as requests:
                while requests.readline():
                    while requests.readline().strip():
                        pass
                    requests.read(len(CONVERSATION))
                    peer.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + EVENT)
                    time.sleep(0.005)
                    peer.sendall(b"0\r\n\r\n")


def first_byte(port: int) -> float:
    """On a connection that is kept, as an agent keeps it. A run has the port on its own loopback."""
    head = "POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"X-Api-Key: {os.environ.get('BENCH_KEY')}\r\nContent-Length: {len(CONVERSATION)}\r\n\r\n"
    request, times = head.encode() + CONVERSATION, []
    plain = socket.create_connection(("127.0.0.1", port))
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with ssl.create_default_context().wrap_socket(plain, server_hostname="localhost") as peer:
        for _ in range(50):
            answer, start = b"", time.perf_counter()
            peer.sendall(request)
            while b"data: event" not in answer:
                answer += peer.recv(4096)
                assert answer.startswith(b"HTTP/1.1 200"), answer
            times.append(time.perf_counter() - start)
            while not answer.endswith(b"0\r\n\r\n"):
                answer += peer.recv(4096)
    return statistics.median(times) * 1000


def milliseconds(count: int, work: Callable[[], object]) -> float:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def measure(port: int, model_port: int, gated: bool) -> dict[str, float]:
    host = f"127.0.0.1:{port}"
    first_hop = int(os.environ["http_proxy"].rpartition(":")[2]) if gated else port

    def connect(service: bytes) -> socket.socket:
        peer = socket.create_connection(("127.0.0.1", first_hop))
        if gated:
            peer.sendall(f"CONNECT {host} HTTP/1.1\r\n\r\n".encode())
            assert b" 200 " in peer.recv(4096)
        peer.sendall(service)
        return peer

    def get() -> None:
        with socket.create_connection(("127.0.0.1", first_hop)) as peer:
            peer.sendall(f"GET http://{host}/ HTTP/1.1\r\nConnection: close\r\n\r\n".encode())
            assert b"".join(iter(lambda: peer.recv(4096), b"")).endswith(b"hello")

    def download() -> None:
        with connect(b"d") as peer:
            assert drain(peer) == BLOCKS * len(BLOCK)

    def upload() -> None:
        with connect(b"u") as peer:
            flood(peer)
            drain(peer)

    def deliver() -> None:
        command = ["taintfs", "send", "bench"] if gated else ["cat"]
        subprocess.run(command, input=b"hello", stdout=subprocess.DEVNULL, check=True)

    results = {}
    command = ["taintfs", "mcp", "bench"] if gated else ["./server.sh", "hello"]
    with subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as mcp:

        def call() -> None:
            assert mcp.stdin and mcp.stdout
            mcp.stdin.write(REQUEST)
            assert b"hello" in mcp.stdout.read(4096)

        results["MCP tool call, ms"] = milliseconds(1000, call)
    with connect(b"e") as echo:
        echo.recv(1)
        results["Round trip on an open connection, ms"] = milliseconds(
            1000, lambda: echo.send(b"x") and echo.recv(1)
        )
    results["HTTP request on a new connection, ms"] = milliseconds(300, get)
    results["One message to a channel, with process starts, ms"] = milliseconds(30, deliver)
    results["A model's first streamed byte, 1 MB request over TLS, ms"] = first_byte(model_port)
    results["Download, MiB/s"] = BLOCKS * 1000 / milliseconds(1, download)
    results["Upload, MiB/s"] = BLOCKS * 1000 / milliseconds(1, upload)
    return results


def compare() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, args=[listener], daemon=True).start()
    model = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve_model, args=[model], daemon=True).start()
    ports = [str(it.getsockname()[1]) for it in (listener, model)]
    with open(os.environ["TAINTFS_CONFIG"], "a") as policy:
        entry = "{level: INTERNAL, kind: anthropic, key: 'env:BENCH_KEY'}"
        policy.write(f"  hosts: {{'localhost:{ports[1]}': {entry}}}\n")
    command = [sys.executable, __file__, *ports]
    commands = [[*command, "direct"], ["taintfs", "run", "--start", "INTERNAL", "--", *command, "gated"]]
    rounds = [[json.loads(subprocess.check_output(it)) for it in commands] for _ in range(ROUNDS)]

    print("| | Direct | In a run | Difference |\n|---|---|---|---|")
    for name in rounds[0][0]:
        direct, gated = (statistics.median(it[side][name] for it in rounds) for side in (0, 1))
        if name.endswith("ms"):
            print(f"| {name} | {direct:.3f} | {gated:.3f} | {gated - direct:+.3f} |")
        else:
            print(f"| {name} | {direct:.0f} | {gated:.0f} | {gated / direct:.2f}x |")


if len(sys.argv) > 1:
    print(json.dumps(measure(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "gated")))
else:
    compare()
