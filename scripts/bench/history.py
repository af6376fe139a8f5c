#!/usr/bin/env python3
"""Times what reading git's history adds to a run, on a generated repository.

Usage: scripts/bench/history.py TAINTFS [--commits N] [--rounds N]

Each figure is the wall time of `taintfs run -- git ...` in a new session. The baseline is the same command
under a policy with a rule for the git directory, where nothing is read. The two alternate.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

FILES = 5000
FILES_PER_COMMIT = 3


def history(commits: int) -> Iterator[bytes]:
    """A fast-import stream: FILES files three directories deep, and then small commits."""
    chance = random.Random(1)
    paths = [f"src/d{n % 20}/e{n // 20 % 10}/f{n}.c" for n in range(FILES)]
    for number in range(commits):
        lines = [f"commit refs/heads/main\ncommitter A <a@example.com> {1_600_000_000 + number} +0000\ndata 1\nm\n"]
        for path in chance.sample(paths, FILES_PER_COMMIT) if number else paths:
            text = f"/* {path} */\nint version = {number};\n"
            lines.append(f"M 100644 inline {path}\ndata {len(text)}\n{text}\n")
        yield "".join(lines).encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("taintfs", type=os.path.abspath)
    parser.add_argument("--commits", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=21)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as top:
        measure(args, Path(top))


def measure(args: argparse.Namespace, top: Path) -> None:
    project = top / "home/project"
    project.mkdir(parents=True)
    env = {"PATH": os.environ["PATH"], "HOME": str(top / "home"), "TAINTFS_STATE_DIR": str(top / "state")}
    env |= {f"GIT_{role}_{part}": "a@example.com" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}

    def run(*command: str | Path, given: bytes = b"") -> bytes:
        return subprocess.run(command, cwd=project, env=env, check=True, stdout=subprocess.PIPE, input=given).stdout

    run("git", "init", "-qb", "main")
    run("git", "fast-import", "--quiet", given=b"".join(history(args.commits)))
    run("git", "config", "gc.auto", "0")
    run("git", "repack", "-adfq")
    run("git", "reset", "-q", "--hard")
    print(run("git", "count-objects", "-vH").decode())
    rules = 'filesystem:\n  default: INTERNAL\n  paths:\n    "~/project/legal": RESTRICTED\n'
    (top / "read.yaml").write_text(rules)
    (top / "baseline.yaml").write_text(rules + '    "~/project/.git": INTERNAL\n')

    def timed(policy: str, script: str) -> float:
        command = [args.taintfs, "--config", top / f"{policy}.yaml", "run", "--ceiling", "internal", "--"]
        start = time.perf_counter()
        run(*command, "sh", "-ec", script)
        return (time.perf_counter() - start) * 1000

    def compare(title: str, script: str, rounds: int, before: Callable[[], object] = lambda: None) -> None:
        times: dict[str, list[float]] = {"baseline": [], "read": []}
        for _ in range(rounds):
            for policy, taken in times.items():
                before()
                taken.append(timed(policy, script))
        baseline, read = map(statistics.median, times.values())
        print(f"{title:<32} {baseline:8.1f} ms without, {read:8.1f} ms with, {read - baseline:+8.1f} ms; median of {rounds}")

    show = "git log -1"
    commit = "date +%N > new; git add new; git commit -qm m"
    compare("first read", show, 3, lambda: shutil.rmtree(top / "state/history", ignore_errors=True))
    compare("later start, no git", "true", args.rounds)
    compare("later start, git log -1", show, args.rounds)
    compare("after the owner's commit", show, args.rounds, lambda: run("sh", "-ec", commit))
    compare("the session commits", commit, args.rounds)


if __name__ == "__main__":
    main()
