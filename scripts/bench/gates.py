"""The measurements of bench-gates.sh: each one directly and from inside a run, in turns."""

import json
import os
import socket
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


def milliseconds(count: int, work: Callable[[], object]) -> float:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def measure(port: int, gated: bool) -> dict[str, float]:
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
            peer.sendall(f"GET http://{host}/ HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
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
    results["Download, MiB/s"] = BLOCKS * 1000 / milliseconds(1, download)
    results["Upload, MiB/s"] = BLOCKS * 1000 / milliseconds(1, upload)
    return results


def compare() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, args=[listener], daemon=True).start()
    command = [sys.executable, __file__, str(listener.getsockname()[1])]
    commands = [[*command, "direct"], ["taintfs", "run", "--", *command, "gated"]]
    rounds = [[json.loads(subprocess.check_output(it)) for it in commands] for _ in range(ROUNDS)]

    print("| | Direct | In a run | Difference |\n|---|---|---|---|")
    for name in rounds[0][0]:
        direct, gated = (statistics.median(it[side][name] for it in rounds) for side in (0, 1))
        if name.endswith("ms"):
            print(f"| {name} | {direct:.3f} | {gated:.3f} | {gated - direct:+.3f} |")
        else:
            print(f"| {name} | {direct:.0f} | {gated:.0f} | {gated / direct:.2f}x |")


if len(sys.argv) > 1:
    print(json.dumps(measure(int(sys.argv[1]), sys.argv[2] == "gated")))
else:
    compare()
