"""The cost of the activity record. scripts/bench-activity.sh starts it."""

import argparse
import os
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import contenders
import report
from contenders import RUN, output, view
from filesystem import PREPARE, READS, WRITES

BUILDS = ["without", "with"]
PATH = os.environ["PATH"]
FILES_PER_DIRECTORY = 50


def use(binaries: Path, build: str) -> None:
    os.environ["PATH"] = f"{binaries / build}:{PATH}"


def compare(binaries: Path, source: Path, rounds: int) -> None:
    times: report.Samples = defaultdict(lambda: defaultdict(list))
    cpu: report.Samples = defaultdict(lambda: defaultdict(list))
    for name, command in (READS | WRITES).items():
        for build in [*BUILDS, *reversed(BUILDS)] * -(-rounds // 2):
            use(binaries, build)
            output("bash", "-euc", f"{WRITES['untar'] if name.startswith('remove') else ''}\nsync")
            with view(RUN, source) as way:
                for label in (f"{name}, cold", f"{name}, warm") if name in READS else (name,):
                    for samples, figure in zip((times, cpu), way.time(command), strict=True):
                        samples[label][build].append(figure)
            output("rm", "-rf", "out")

    def added(samples: dict[str, list[float]]) -> str:
        without, whole = (statistics.median(samples[build]) for build in BUILDS)
        return f"{whole / without - 1:+.1%}"

    rows = (
        [name, *map(report.spread, row.values()), added(row), added(cpu[name])] for name, row in times.items()
    )
    report.table(["Milliseconds", *BUILDS, "Time added", "Server's CPU added"], rows)


def flood(binaries: Path, source: Path, files: int) -> None:
    for number in range(files):
        directory = source / f"many/{number // FILES_PER_DIRECTORY}"
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"file-{number}.js").touch()
    use(binaries, "with")
    with view(RUN, source) as way:
        way.time("find many -type f -exec cat {} +")
        name = way.prefix[way.prefix.index("--session") + 1]
        start = time.perf_counter()
        output("taintfs", "report", "--session", name)
        elapsed = (time.perf_counter() - start) * 1000
        stored = Path(os.environ["TAINTFS_STATE_DIR"], "sessions", name).glob("activity*")
        size = sum(file.stat().st_size for file in stored) >> 20
        print(f"{files} files: report {elapsed:.0f} ms, record {size} MiB, server {way.server_memory() >> 20} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path)
    parser.add_argument("tree", type=os.path.abspath)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--records", type=int)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as top:
        source = contenders.set_up(Path(top))
        if args.records:
            flood(args.binaries, source, args.records)
        else:
            print(output("bash", "-euc", PREPARE, args.tree).strip(), "files")
            compare(args.binaries, source, args.rounds)
        os.chdir("/")


if __name__ == "__main__":
    main()
