#!/usr/bin/env python3
"""Times what `taintfs enter` adds to the start of a run, in a small project and a large one.

Usage: scripts/bench/enter.py TAINTFS [--files N] [--rounds N]

Each figure is the median wall time of starting a command in a session that exists already. The baseline is
`taintfs run --session` at the same taint and ceiling, and the two alternate. "Cold" has to start the
session's server, and "warm" finds it running.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

FILES_PER_DIRECTORY = 40
PLAIN = ["run", "--session", "plain", "--start", "confidential", "--ceiling", "confidential"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("taintfs", type=os.path.abspath)
    parser.add_argument("--files", type=int, default=80_000)
    parser.add_argument("--rounds", type=int, default=41)
    args = parser.parse_args()
    print("files\tserver\trun ms\tenter ms\tadded ms")
    for files in (10, args.files):
        with tempfile.TemporaryDirectory() as top:
            measure(args, files, Path(top))


def measure(args: argparse.Namespace, files: int, top: Path) -> None:
    project = top / "home/clients/app"
    for number in range(files):
        directory = project / f"d{number // FILES_PER_DIRECTORY}"
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"f{number}").touch()
        (directory / ".env").touch()
    (top / "policy.yaml").write_text('filesystem:\n  default: INTERNAL\n  paths:\n    "~/clients": CONFIDENTIAL\n')
    env = {"PATH": "/usr/bin:/bin", "HOME": str(top / "home")}
    env |= {"TAINTFS_STATE_DIR": str(top / "state"), "TAINTFS_CONFIG": str(top / "policy.yaml")}

    def run(*command: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(command, cwd=project, env=env, check=True, stdin=subprocess.DEVNULL, capture_output=True)

    def timed(how: list[str]) -> float:
        start = time.perf_counter()
        run(args.taintfs, *how, "--", "true")
        return (time.perf_counter() - start) * 1000

    def stop_servers() -> None:
        for session in ([], ["--session", "plain"]):
            if pid := json.loads(run(args.taintfs, "status", "--json", *session).stdout)["pid"]:
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.2)

    run("git", "init", "-q")
    run("git", "add", "-A")
    timed(PLAIN)
    timed(["enter"])
    for server in ("warm", "cold"):
        plain, entered = [], []
        for _ in range(args.rounds):
            if server == "cold":
                stop_servers()
            plain.append(timed(PLAIN))
            entered.append(timed(["enter"]))
        base, whole = statistics.median(plain), statistics.median(entered)
        print(f"{files}\t{server}\t{base:.1f}\t{whole:.1f}\t{whole - base:.1f}", flush=True)
    stop_servers()


if __name__ == "__main__":
    main()
