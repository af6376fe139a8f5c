"""Tables and the chart."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import geometric_mean, median

from contenders import MOUNT, NATIVE, PEERS, RUN, View

# Milliseconds by workload, then contender, a figure for each round.
Samples = dict[str, dict[str, list[float]]]


class Results:
    def __init__(self, order: list[str]) -> None:
        self.times: Samples = defaultdict(lambda: {name: [] for name in order})
        self.cpu: Samples = defaultdict(lambda: {name: [] for name in order})

    def take(self, workload: str, contender: str, way: View, command: str) -> float:
        elapsed, cpu = way.time(command)
        self.times[workload][contender].append(elapsed)
        self.cpu[workload][contender].append(cpu)
        return elapsed


def table(header: list[str], rows: Iterable[list[str]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")


def spread(values: list[float]) -> str:
    """The median, and half the range as a share of it."""
    middle = median(values)
    return f"{middle:.{0 if middle >= 100 else 1}f} ±{(max(values) - min(values)) / 2 / middle:.0%}"


def speed(times: Samples, contender: str, baseline: str) -> float:
    return geometric_mean(median(row[baseline]) / median(row[contender]) for row in times.values())


def workloads(times: Samples, cpu: Samples) -> None:
    contenders = list(next(iter(times.values())))
    peers = [name for name in contenders if name in PEERS]

    def against_best(row: dict[str, list[float]]) -> str:
        best = min(median(row[peer]) for peer in peers)
        return " / ".join(f"{best / median(row[ours]):.2f}x" for ours in (MOUNT, RUN))

    table(["Milliseconds", *contenders, "mount / run against the best peer"],
          ([name, *map(spread, row.values()), against_best(row)] for name, row in times.items()))
    servers = [name for name in contenders if name != NATIVE]
    table(["Server CPU, ms", *servers],
          ([name, *(f"{median(row[server]):.0f}" for server in servers)] for name, row in cpu.items()))
    table(["Geometric mean of speed", *(f"against {name}" for name in (*peers, NATIVE))],
          ([ours, *(f"{speed(times, ours, other):.2f}x" for other in (*peers, NATIVE))] for ours in (MOUNT, RUN)))


def against_native(times: Samples) -> None:
    def cell(row: dict[str, list[float]], name: str) -> str:
        return spread(row[name]) + ("" if name == NATIVE else f", {median(row[name]) / median(row[NATIVE]):.2f}x")

    contenders = list(next(iter(times.values())))
    table(["Milliseconds", *contenders], ([name, *(cell(row, it) for it in contenders)] for name, row in times.items()))


def jobs(times: Samples, cpu: Samples) -> None:
    table(["Milliseconds", NATIVE, RUN, "ratio", "server CPU"],
          ([name, spread(row[NATIVE]), spread(row[RUN]), f"{median(row[RUN]) / median(row[NATIVE]):.2f}x",
            f"{median(cpu[name][RUN]):.0f}"] for name, row in times.items()))


def chart(times: Samples) -> str:
    """Bars of each contender's speed against the fastest peer, as SVG."""
    contenders = list(next(iter(times.values())))
    fastest = max((name for name in contenders if name in PEERS), key=lambda peer: speed(times, peer, NATIVE))
    speeds = sorted(((speed(times, name, fastest), name) for name in contenders), reverse=True)
    height = 48 + 28 * len(speeds)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{height}" font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="12" y="24">Speed against {fastest}, geometric mean of {len(times)} workloads (longer is faster)</text>',
    ]
    for row, (value, name) in enumerate(speeds):
        y, width = 40 + 28 * row, 430 * value / speeds[0][0]
        colour = "#1f6feb" if name in (MOUNT, RUN) else "#9aa4af"
        parts += [
            f'<text x="132" y="{y + 15}" text-anchor="end">{name}</text>',
            f'<rect x="140" y="{y}" width="{width:.0f}" height="20" fill="{colour}"/>',
            f'<text x="{146 + width:.0f}" y="{y + 15}">{value:.1f}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
