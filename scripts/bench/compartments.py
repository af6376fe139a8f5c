#!/usr/bin/env python3
"""Times what a label costs a request, with no compartments, a few and many.

Usage: scripts/bench/compartments.py TAINTFS [--many N] [--rounds N]

Each policy names its compartments one by one, and has a mount of its own. The session has read from one
compartment, and opens, writes and closes a file there. The mounts
take turns, and each figure is the median of the rounds.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

REPEATS = 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("taintfs", type=os.path.abspath)
    parser.add_argument("--many", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=31)
    args = parser.parse_args()
    with ExitStack() as mounts:
        files = {count: mounts.enter_context(mounted(args.taintfs, count)) for count in (0, 4, args.many)}
        rounds = [{count: microseconds(file) for count, file in files.items()} for _ in range(args.rounds)]
    print("compartments\tmedian µs\tfastest\tslowest")
    for count in files:
        times = [one[count] for one in rounds]
        print(f"{count}\t{statistics.median(times):.1f}\t{min(times):.1f}\t{max(times):.1f}")


@contextmanager
def mounted(taintfs: str, count: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        (top / "clients/c0").mkdir(parents=True)
        (top / "clients/c0/file").write_text("text")
        (top / "mount").mkdir()
        places = ", ".join(f"clients/c{number}" for number in range(count))
        policy = f"filesystem: {{paths: {{clients: CONFIDENTIAL}}}}\ntaintfs: {{compartments: [{places}]}}\n"
        (top / "policy.yaml").write_text(policy)
        env = {"PATH": "/usr/bin:/bin", "HOME": str(top / "home")}
        env |= {"TAINTFS_STATE_DIR": str(top / "state"), "TAINTFS_CONFIG": str(top / "policy.yaml")}
        subprocess.run([taintfs, "mount", "clients", "--at", "mount"], cwd=top, env=env, check=True, capture_output=True)
        try:
            (top / "mount/c0/file").read_text()
            yield top / "mount/c0/file"
        finally:
            subprocess.run([taintfs, "unmount"], env=env, check=True, capture_output=True)


def microseconds(file: Path) -> float:
    start = time.perf_counter()
    for _ in range(REPEATS):
        descriptor = os.open(file, os.O_WRONLY)
        os.write(descriptor, b"x")
        os.close(descriptor)
    return (time.perf_counter() - start) / REPEATS * 1e6


if __name__ == "__main__":
    main()
