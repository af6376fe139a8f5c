"""The filesystem benchmark. scripts/bench.sh starts it."""

import argparse
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import contenders
import linux
import report
from contenders import MOUNT, NATIVE, RUN, shell, turns, view
from report import Results

READS = {
    "stat every file": "find tree -name .git -prune -o -printf '%s\\n'",
    "ripgrep": "rg --no-ignore --no-messages -c 'no such text' tree || [[ $? == 1 ]]",
    "git status": "git -C tree --no-optional-locks status --porcelain",
    "read 512 MiB": "dd if=large of=/dev/null bs=1M status=none",
}
WRITES = {
    "untar": "mkdir out; tar -C out -xf tree.tar",
    "remove the tree": "rm -r out",
    "write 256 x 1 MiB": "dd if=/dev/zero of=out bs=1M count=256 status=none",
    "write 10,000 x 4 KiB": "dd if=/dev/zero of=out bs=4k count=10000 status=none",
}
# Asking whether a file is a terminal is an ioctl, which every mirror refuses without a look at the file.
EMPTY_REQUESTS = "perl -e '-t STDIN for 1..10000' <tree.tar"
PREPARE = """
cp -r "$0" tree; chmod -R u+rwX tree; rm -rf tree/.git; tar -C tree -cf tree.tar .
head -c 512M /dev/urandom >large
cd tree; sleep 1.1; git init -q; git add -f .; git -c gc.auto=0 -c user.name=bench -c user.email=bench@localhost commit -qm all
git ls-files | wc -l; sync
"""
PROGRAMS = {
    "200 x `ls /usr`": "for _ in {1..200}; do /usr/bin/ls /usr; done",
    "20 x Python, with four imports":
        "for _ in {1..20}; do /usr/bin/python3 -c 'import argparse, http.client, json, subprocess'; done",
    "20 x `gcc -c`, with three headers":
        "for _ in {1..20}; do /usr/bin/gcc -c -xc -include{pthread,stdio,sys/socket}.h -o /dev/null /dev/null; done",
}


def workloads(source: Path, tree: Path, rounds: int, only: list[str]) -> Results:
    print(f"{shell(PREPARE, str(tree)).strip()} files, {rounds} rounds, {os.cpu_count()} CPUs, Linux {os.uname().release}")
    results = Results(contenders.available())
    for name, command in (READS | WRITES).items():
        if not any(word in name for word in only):
            continue
        for contender in turns(contenders.available(), rounds):
            if name in WRITES:
                shell(f"{WRITES['untar'] if name.startswith('remove') else ''}\nsync")
            with view(contender, source) as way:
                for label in (f"{name}, cold", f"{name}, warm") if name in READS else (name,):
                    results.take(label, contender, way, command)
            shell("rm -rf out")
    return results


def steady(source: Path, rounds: int) -> None:
    """What no cache can remove: a request that does no work, and `git status` once nothing more is learnt."""
    results = Results(contenders.available())
    for contender in turns(contenders.available(), rounds):
        with view(contender, source) as way:
            for _ in range(2):
                way.time(READS["git status"])
            for _ in range(5):
                results.take("git status, from the third time", contender, way, READS["git status"])
            results.take("10,000 requests that do no work", contender, way, EMPTY_REQUESTS)
    rows = ([name, *map(report.spread, times.values())] for name, times in results.times.items())
    report.table(["Milliseconds", *contenders.available()], rows)


def jobs(source: Path, wanted: list[list[str]], rounds: int) -> None:
    results = Results([NATIVE, RUN])
    for name, directory, command in wanted:
        for contender in turns([NATIVE, RUN], rounds):
            shell('rm -rf job; cp -r "$0" job; sync', directory)
            with view(contender, source) as way:
                results.take(name, contender, way, f"cd job; {command}")
    report.jobs(results.times, results.cpu)


def programs(source: Path, rounds: int) -> None:
    results = Results([NATIVE, RUN])
    for name, command in PROGRAMS.items():
        for contender in turns([NATIVE, RUN], rounds):
            with view(contender, source) as way:
                for state in ("cold", "warm"):
                    results.take(f"{name}, {state}", contender, way, command)
    report.against_native(results.times)


def start_up(source: Path) -> None:
    times: dict[str, list[float]] = defaultdict(list)
    with view(RUN, source) as live:
        commands = {
            "bubblewrap, all namespaces": ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"],
            "taintfs run, fresh session": ["taintfs", "run", "--"],
            "taintfs run, joining": live.prefix,
        }
        for name in turns(list(commands), 30):
            # The last one's namespaces are still being taken down.
            time.sleep(0.05)
            start = time.perf_counter()
            subprocess.run([*commands[name], "true"], check=True, stdin=subprocess.DEVNULL)
            times[name].append((time.perf_counter() - start) * 1000)
        time.sleep(0.2)
        before = live.server_time()
        time.sleep(2)
        idle = live.server_time() - before
    report.table(["Starting `true`", "Milliseconds"], ([name, report.spread(times[name])] for name in commands))
    print(f"\nAn idle server used {idle:.2f} ms of CPU in 2 s.")


def scaling(top: Path) -> None:
    rows, made = [], 0
    for files, rules in ((10_000, 4), (10_000, 100_000), (100_000, 4), (1_000_000, 4)):
        source = contenders.set_up(top, rules)
        for number in range(made, files):
            directory = source / str(number // 100_000) / str(number // 100)
            if number % 100 == 0:
                directory.mkdir(parents=True)
            (directory / f"file-number-{number}").touch()
        made = files
        shell("sync")
        with view(MOUNT, source) as way:
            base = way.server_memory()
            stat = way.time("find . -printf '%s\\n'")[0]
            grown = way.server_memory() - base
            read = way.time("find . -type f -exec cat {} +")[0]
        rows.append([f"{files:,}", f"{rules:,}", f"{stat * 1000 / files:.1f}", f"{read * 1000 / files:.1f}",
                     f"{base / 2**20:.1f}", f"{grown / files:.0f}"])
    report.table(["Files", "Rules", "µs to stat each", "µs to open each", "Base, MiB", "Bytes an inode"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.sh")
    parser.add_argument("tree", nargs="?", type=lambda path: Path(path).resolve())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="words, with commas between, that pick workloads")
    parser.add_argument("--job", nargs=3, action="append", metavar=("NAME", "DIR", "COMMAND"),
                        help="also time COMMAND in a copy of DIR, with no FUSE and in a fresh run")
    parser.add_argument("--linux", action="store_true", help="also time an agent's work in the Linux source")
    parser.add_argument("--scaling", action="store_true", help="also show how cost grows with files and rules")
    parser.add_argument("--chart", type=lambda path: Path(path).resolve(), help="write the result as SVG")
    args = parser.parse_args()
    if not (args.tree or args.job or args.linux or args.scaling):
        parser.error("give a tree to copy, such as /usr/include")
    wanted = [[name, os.path.abspath(directory), command] for name, directory, command in args.job or []]
    with tempfile.TemporaryDirectory(prefix="taintfs-bench-") as name:
        top = Path(name).resolve()
        source = contenders.set_up(top)
        if args.tree:
            results = workloads(source, args.tree, args.rounds, args.only.split(","))
            if results.times:
                report.workloads(results.times, results.cpu)
            if args.chart:
                args.chart.write_text(report.chart(results.times))
            if not args.only or not results.times:
                steady(source, args.rounds)
                programs(source, args.rounds)
                start_up(source)
        if wanted:
            jobs(source, wanted, args.rounds)
        if args.linux:
            shell("rm -rf ./*")
            linux.measure(source, args.rounds)
        if args.scaling:
            shell("rm -rf ./* ./.[!.]*")
            scaling(top)
        os.chdir("/")


if __name__ == "__main__":
    main()
