"""Times an install of 500 npm packages from a registry on loopback, directly and through the gate.

Usage: TAINTFS=target/release/taintfs python3 scripts/bench/registry.py [ROUNDS]

It needs npm, curl and openssl. The requests alone are the network's side of an install. The whole
install also writes through FUSE, so it is compared with one in a run that has a plain tunnel too.
The registry can wait before each answer, as a distant one does.
"""

import base64
import gzip
import hashlib
import io
import json
import os
import random
import shutil
import ssl
import statistics
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import ClassVar

PACKAGES = 500
ARCHIVE_SIZE = 40_000
# npm's own number
CONNECTIONS = 15

INSTALL = """dir=$(mktemp -d); trap 'rm -r "$dir"' EXIT; cp package.json "$dir"; cd "$dir"
export npm_config_loglevel=error npm_config_fetch_retries=0 npm_config_update_notifier=false
npm install --no-audit --no-fund --cache cache --registry "$REGISTRY" >/dev/null
test -f node_modules/package-0/data"""
FETCH = f"curl -f --no-progress-meter --compressed -Z --parallel-max {CONNECTIONS} -K urls >/dev/null"
# The command is timed where it runs, which leaves out the start of the session.
TIMED = 'start=$(date +%s%N); (\n{}\n); echo $(($(date +%s%N) - start))'


class Registry(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    answers: ClassVar[dict[str, bytes]] = {}
    delay = 0.0

    def do_GET(self) -> None:
        time.sleep(self.delay)
        self.wfile.write(self.answers[self.path])

    @classmethod
    def add(cls, path: str, headers: str, body: bytes) -> None:
        head = f"HTTP/1.1 200 OK\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
        cls.answers[path] = head.encode() + body


def publish(name: str, origin: str) -> None:
    manifest = {"name": name, "version": "1.0.0"}
    files = {"package.json": json.dumps(manifest).encode(), "data": random.randbytes(ARCHIVE_SIZE)}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for file, contents in files.items():
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size = len(contents)
            archive.addfile(entry, io.BytesIO(contents))
    path = f"/{name}/-/{name}-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
    dist = {"tarball": origin + path, "integrity": f"sha512-{digest}"}
    index = {"name": name, "versions": {"1.0.0": {**manifest, "dist": dist}}}
    headers = "Content-Type: application/json\r\nContent-Encoding: gzip\r\n"
    Registry.add(f"/{name}", headers, gzip.compress(json.dumps(index).encode()))
    Registry.add(path, "", packed.getvalue())


def certify(name: str, *more: str) -> None:
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key"]
    command = ["openssl", "req", "-x509", "-nodes", "-subj", f"/CN={name}", "-out", f"{name}.pem"]
    subprocess.run([*command, *key, *more], check=True, capture_output=True)


def serve() -> int:
    certify("authority")
    signed = ["-CA", "authority.pem", "-CAkey", "authority.key"]
    extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=DNS:localhost"]
    certify("host", *signed, *extensions)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("host.pem", "host.key")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Registry)
    server.socket.listen(128)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def compare(taintfs: str, top: Path, rounds: int) -> None:
    host = f"localhost:{serve()}"
    origin, names = f"https://{host}", [f"package-{index}" for index in range(PACKAGES)]
    for name in names:
        publish(name, origin)
    Path("package.json").write_text(json.dumps({"dependencies": dict.fromkeys(names, "1.0.0")}))
    Path("urls").write_text("".join(f"url = {origin}{path}\n" for path in Registry.answers))
    sides: list[list[str]] = [[]]
    for kind in ("any", "npm"):
        hosts = {host: {"level": "PUBLIC", "kind": kind}}
        policy = top / f"{kind}.yaml"
        sections = {"filesystem": {"default": "PUBLIC"}, "taintfs": {"hosts": hosts}}
        policy.write_text(json.dumps(sections))
        sides.append([taintfs, "--config", str(policy), "run", "--"])
        # Clients parse every root, so each side gets the system's too.
    roots, system = top / "roots.pem", ssl.get_default_verify_paths().cafile
    roots.write_text("".join(Path(it).read_text() for it in ("authority.pem", system) if it))
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(top / "home"),
        "TAINTFS_STATE_DIR": str(top / "state"),
        "TAINTFS_IDLE_SECONDS": "0",
        "REGISTRY": origin,
        **dict.fromkeys(["CURL_CA_BUNDLE", "npm_config_cafile"], str(roots)),
    }

    def seconds(prefix: list[str], script: str) -> float:
        command = [*prefix, "sh", "-ec", TIMED.format(script)]
        return int(subprocess.check_output(command, env=variables, stdin=subprocess.DEVNULL)) / 1e9

    print("| 500 packages, s | Delay | Direct | Tunnel | Kind `npm` | To direct | To tunnel |")
    print("|---" * 7 + "|")
    for name, script in [("The requests, by curl", FETCH), ("`npm install`", INSTALL)]:
        for delay in (20, 0):
            Registry.delay = delay / 1000
            times = [[seconds(prefix, script) for prefix in sides] for _ in range(rounds)]
            direct, tunnel, gated = (statistics.median(side) for side in zip(*times, strict=True))
            figures = f"{direct:.2f} | {tunnel:.2f} | {gated:.2f}"
            ratios = f"{gated / direct:.2f}x | {gated / tunnel:.2f}x"
            print(f"| {name} | {delay} ms | {figures} | {ratios} |", flush=True)


def main() -> None:
    taintfs = shutil.which(os.environ.get("TAINTFS", "taintfs")) or sys.exit("set TAINTFS")
    taintfs = os.path.abspath(taintfs)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as top:
        for name in ("home", "work"):
            Path(top, name).mkdir()
        os.chdir(Path(top, "work"))
        compare(taintfs, Path(top).resolve(), int(sys.argv[1]) if sys.argv[1:] else 5)


main()
