"""`git http-backend` behind TLS, for the forge in the directory given. It prints its port.

Every request is added to the file `received`. Anyone may fetch below `oss/`; all else needs the token.
While the file `old` exists, it does not know version 2 of git's protocol.
"""

import base64
import http.server
import os
import pathlib
import ssl
import subprocess
import sys

FORGE = pathlib.Path(sys.argv[1])
LOGIN = "Basic " + base64.b64encode(b"owner:TOKEN-MARK").decode()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def record(self, data):
        with open(FORGE / "received", "ab") as file:
            file.write(data)
        return data

    def body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.record(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.record(self.rfile.read(size)))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def answer(self, status, headers, body):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.record(f"{self.requestline}\n{self.headers}".encode())
        body = self.body()
        is_open = self.path.startswith("/oss/") and "receive-pack" not in self.path
        if not is_open and self.headers.get("Authorization") != LOGIN:
            return self.answer(401, [("WWW-Authenticate", 'Basic realm="forge"')], b"")
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(FORGE),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": "" if (FORGE / "old").exists() else self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "owner",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        backend = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True, check=False)
        head, _, body = backend.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self.answer(int(headers.pop("Status", "200")[:3]), headers.items(), body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.handle_error = lambda *_: None
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(FORGE / "tls.pem", FORGE / "tls.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_address[1], flush=True)
server.serve_forever()
