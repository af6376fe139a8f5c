"""An agent's work in a large repository: the Linux source, as Debian's linux-source package has it."""

from pathlib import Path
from statistics import median

import report
from contenders import ENTER, MOUNT, NATIVE, RUN, shell, turns, view
from report import Results

CONTENDERS = [NATIVE, MOUNT, RUN, ENTER]
GIT = "git -c gc.auto=0 -c user.name=bench -c user.email=bench@localhost"
# The files go into one pack, as in a clone. Debian's .gitignore ignores everything.
PREPARE = f"""
tar --strip-components=1 -xf "$0"; sed -i '/^[/][*]$/d' .gitignore; git init -q; tar -cf .git/arch.tar arch
{GIT} -c core.bigFileThreshold=0 -c core.compression=0 add -f .; {GIT} commit -qm all; git tag base
git status >/dev/null; git ls-files | wc -l; sync
"""
STATUS = "git --no-optional-locks status --porcelain"
WALK = "find . -name .git -prune -o -printf '%s\\n'"
SEARCH = "rg --no-ignore --no-messages -c 'no such text' || [[ $? == 1 ]]"
UNPACK = "mkdir out/unpacked; tar -C out/unpacked -xf .git/arch.tar"
# One small task, from finding the place to committing the change.
AGENT = {
    "search": """rg -l 'sort_r\\(' .; rg -n list_sort lib include fs
        grep -rn swap_func_t lib include/linux; find lib -name '*sort*'""",
    "read": "ls -l lib; cat lib/sort.c include/linux/sort.h; sed -n 1,200p lib/test_sort.c; head -50 lib/*.c",
    "edit": "sed -i 's/non-recursive/iterative/' lib/sort.c; echo '/* Sorted. */' >>lib/list_sort.c",
    "install": "/usr/bin/python3 -m venv out/venv",
    "build": "make -s O=out/build tinyconfig; make -s -j2 O=out/build lib/sort.o lib/list_sort.o",
    "test": "scripts/checkpatch.pl --no-tree -f lib/sort.c lib/list_sort.c || [[ $? == 1 ]]",
    "git": f"git status; git diff; git log -3; git add lib/sort.c lib/list_sort.c; {GIT} commit -qm sort",
}
UNDO = "rm -rf out; git reset -q base; git checkout -q lib/sort.c lib/list_sort.c; sync"


def measure(source: Path, rounds: int) -> None:
    files = int(shell(PREPARE, str(max(Path("/usr/src").glob("linux-source-*.tar.xz")))))
    entries = len(shell(WALK).splitlines())
    print(f"\n{files} files, {rounds} rounds")
    # Git's objects are read once for all sessions, which has a benchmark of its own.
    shell("taintfs run -- git log")
    results, steps = Results(CONTENDERS), Results(CONTENDERS)
    memory: dict[str, list[float]] = {name: [] for name in CONTENDERS[1:]}
    for contender in turns(CONTENDERS, rounds):
        with view(contender, source) as way:
            for state in ("cold", "warm"):
                results.take(f"git status, {state}", contender, way, STATUS)
        with view(contender, source) as way:
            before = way.server_memory() if way.server else 0
            results.take("stat every file, cold", contender, way, WALK)
            if way.server:
                memory[contender].append((way.server_memory() - before) / entries)
            for state in ("first", "warm"):
                results.take(f"ripgrep, {state}", contender, way, SEARCH)
            total = sum(steps.take(f"... {name}", contender, way, command) for name, command in AGENT.items())
            results.take("unpack arch/", contender, way, UNPACK)
            results.times["an agent's task"][contender].append(total)
        shell(UNDO)
    report.against_native(results.times | steps.times)
    report.table(["", *memory], [["Bytes an inode", *(f"{median(each):.0f}" for each in memory.values())]])
