"""The ways to reach one directory: directly, through taintfs, and through other FUSE mirrors."""

import json
import os
import random
import select
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

NATIVE, MOUNT, RUN, ENTER = "no FUSE", "taintfs mount", "taintfs run", "taintfs enter"
DAY = 86400
# Every cache that each offers and that still notices a changed file at its next open. passthrough_hp
# has no such mode, so it runs as it comes: it caches for a day and delays writes.
PEERS = {
    "passthrough_hp": ["--foreground"],
    "bindfs": ["-f", "--multithreaded", "--no-allow-other", "--xattr-none", "-o",
               f"auto_cache,entry_timeout={DAY},attr_timeout={DAY},negative_timeout={DAY}"],
    "mergerfs": ["-f", "-o",
                 (f"cache.files=auto-full,cache.entry={DAY},cache.attr={DAY},cache.negative_entry={DAY},"
                  "cache.readdir=true,cache.symlinks=true,xattr=nosys,minfreespace=0")],
}


@dataclass
class View:
    """A fresh way in to the source directory."""

    directory: Path
    prefix: list[str]
    server: int | None

    def time(self, command: str) -> tuple[float, float]:
        """The command's milliseconds, without those of entering the view, and the server's."""
        script = f'cd "$0"; start=$EPOCHREALTIME\n{{ {command}\n}} >/dev/null; echo "$start $EPOCHREALTIME"'
        before = self.server_time()
        start, end = output(*self.prefix, "bash", "-euc", script, str(self.directory)).split()
        return (float(end) - float(start)) * 1000, self.server_time() - before

    def server_time(self) -> float:
        # The clock of another process's CPU time, as clock_getcpuclockid(3) gives it.
        return time.clock_gettime(~self.server << 3 | 2) * 1000 if self.server else 0.0

    def server_memory(self) -> int:
        return int(Path(f"/proc/{self.server}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def output(*command: str) -> str:
    done = subprocess.run(command, check=False, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{shlex.join(command)} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout


def shell(script: str, *arguments: str) -> str:
    return output("bash", "-euc", script, *arguments)


def turns(names: list[str], rounds: int) -> list[str]:
    """Each name once a round, in an order that favours none."""
    return [name for _ in range(rounds) for name in random.sample(names, len(names))]


def set_up(top: Path, rules: int = 4) -> Path:
    """Makes a home and a policy below `top`, and gives the source directory, which is CONFIDENTIAL."""
    source = top / "source"
    for directory in (source, top / "home", top / "point"):
        directory.mkdir(exist_ok=True)
    paths = {"source": "CONFIDENTIAL", "public": "PUBLIC", "**/.env.secret": "RESTRICTED"}
    paths |= {f"legal/{number % 300}/{number}": "RESTRICTED" for number in range(rules - len(paths))}
    (top / "policy.yaml").write_text(json.dumps({"filesystem": {"default": "INTERNAL", "paths": paths}}, indent=1))
    os.environ.update(HOME=str(top / "home"), TAINTFS_CONFIG=str(top / "policy.yaml"), LC_ALL="C",
                      TAINTFS_STATE_DIR=str(top / "state"))
    os.chdir(source)
    return source


def available() -> list[str]:
    return [NATIVE, MOUNT, RUN, *filter(shutil.which, PEERS)]


def view(contender: str, source: Path) -> AbstractContextManager[View]:
    point = source.parent / "point"
    if contender == NATIVE:
        return native(source)
    if contender == RUN:
        return confined(source, ["taintfs", "run", "--session", session(), "--"])
    if contender == ENTER:
        return confined(source, ["taintfs", "enter", str(source), "--"])
    if contender == MOUNT:
        return mounted(["taintfs", "mount", str(source), "--at", str(point), "--foreground", "--session", session()], point)
    return mounted([contender, *PEERS[contender], str(source), str(point)], point)


def session() -> str:
    return f"bench-{time.monotonic_ns()}"


@contextmanager
def native(source: Path) -> Iterator[View]:
    yield View(source, [], None)


@contextmanager
def mounted(command: list[str], point: Path) -> Iterator[View]:
    with subprocess.Popen(command, cwd="/", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not point.is_mount():
                if server.poll() is not None:
                    raise SystemExit(f"could not mount: {' '.join(command)}")
                time.sleep(0.005)
            yield View(point, [], server.pid)
        finally:
            subprocess.run(["fusermount3", "-uz", str(point)], check=False)


@contextmanager
def confined(source: Path, prefix: list[str]) -> Iterator[View]:
    status = json.loads(output(*prefix, "taintfs", "status", "--json"))
    try:
        yield View(source, prefix, status["pid"])
    finally:
        output("taintfs", "reset", "--session", status["session"])
        # A project has one session, so its next server must wait until this one has gone.
        server = os.pidfd_open(status["pid"])
        signal.pidfd_send_signal(server, signal.SIGTERM)
        select.select([server], [], [])
        os.close(server)
