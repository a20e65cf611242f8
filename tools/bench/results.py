"""What the benchmark finds, and how it is shown."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any, NamedTuple

OURS = "keyrange"
# Shown as a floor. It stores nothing, so it is no peer.
FLOOR = "cKDTree"


class Race(NamedTuple):
    """One kind of work on every engine, in microseconds. `target` is the least ratio to the fastest peer."""

    work: str
    shape: str
    medians: dict[str, float]
    p99s: dict[str, float]
    target: float | None
    tail_target: float | None = None

    @property
    def fastest_peer(self) -> str | None:
        return min(
            (name for name in self.medians if name not in (OURS, FLOOR)), key=self.medians.__getitem__, default=None
        )

    @property
    def ratio(self) -> float | None:
        return None if self.fastest_peer is None else self.medians[self.fastest_peer] / self.medians[OURS]

    @property
    def tail_ratio(self) -> float | None:
        """To the peer with the best p99."""
        tails = [tail for name, tail in self.p99s.items() if name not in (OURS, FLOOR)]
        return min(tails) / self.p99s[OURS] if tails and self.tail_target is not None else None

    @property
    def met(self) -> bool | None:
        if self.target is None or self.ratio is None:
            return None
        return self.ratio >= self.target and (self.tail_ratio or 0) >= (self.tail_target or 0)

    def as_json(self) -> dict[str, Any]:
        derived = {name: getattr(self, name) for name in ("fastest_peer", "ratio", "tail_ratio", "met")}
        return self._asdict() | derived


class Figure(NamedTuple):
    """One number about keyrange, with the measurements behind it."""

    name: str
    value: float
    unit: str
    detail: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool | None:
        if self.at_most is not None:
            return self.value <= self.at_most
        return None if self.at_least is None else self.value >= self.at_least

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"met": self.met}


Result = Race | Figure


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def compared(name: str, one: float, other: float, unit: str = "µs", **bound: float | None) -> Figure:
    return Figure(name, one / other, "×", f"{number(one)} {unit} against {number(other)} {unit}", **bound)


def missing(what: str, remedy: str) -> Figure:
    return Figure(f"{what} is missing", 0, "", remedy)


def _verdict(target: str, met: bool | None) -> str:
    return target + (", **missed**" if met is False else "")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    lines = [header, *rows]
    widths = [max(3, *(len(line[column]) for line in lines)) for column in range(len(header))]
    for line in (header, ["-" * width for width in widths], *lines[1:]):
        yield "| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) + " |"
    yield ""


def _race_cells(race: Race, engines: Sequence[str]) -> list[str]:
    times = [
        number(race.medians[name]) + (f" / {number(race.p99s[name])}" if name in race.p99s else "")
        if name in race.medians
        else ""
        for name in engines
    ]
    ratios = " / ".join(f"{ratio:.2f}×" for ratio in (race.ratio, race.tail_ratio) if ratio is not None)
    targets = " / ".join(f"{target:g}×" for target in (race.target, race.tail_target) if target is not None)
    return [race.work, *times, ratios, _verdict(targets, race.met)]


def _figure_cells(figure: Figure) -> list[str]:
    bound, sign = (figure.at_most, "≤") if figure.at_most is not None else (figure.at_least, "≥")
    target = "" if bound is None else _verdict(f"{sign} {round(bound, 2):,g}{figure.unit}", figure.met)
    return [figure.name, number(figure.value) + figure.unit, target, figure.detail]


def as_markdown(results: Sequence[Result]) -> Iterator[str]:
    races = [result for result in results if isinstance(result, Race)]
    for shape in dict.fromkeys(race.shape for race in races):
        rows = [race for race in races if race.shape == shape]
        engines = list(dict.fromkeys(name for race in rows for name in race.medians))
        header = [f"{shape}: µs, median / p99", *engines, "Ratio", "Target"]
        yield from _table(header, (_race_cells(race, engines) for race in rows))
    if figures := [result for result in results if isinstance(result, Figure)]:
        yield from _table(["Figure", "Value", "Target", "From"], map(_figure_cells, figures))


def as_chart(results: Sequence[Result]) -> str:
    """An SVG of each race's ratio, one bar for each shape."""
    ratios: dict[str, dict[str, float]] = {}
    for race in results:
        if isinstance(race, Race) and race.ratio is not None:
            ratios.setdefault(race.work, {})[race.shape] = race.ratio
    shapes = list(dict.fromkeys(shape for bars in ratios.values() for shape in bars))
    colours = "#2563b0", "#c2570c", "#1d7d4d", "#7048b6"
    left, bar, y = 250, 11, 56
    scale = 440 / max([2, *(ratio for bars in ratios.values() for ratio in bars.values())])
    parts = ['<text x="12" y="20" font-weight="bold">Speed of keyrange ÷ speed of the fastest peer</text>']
    for index, shape in enumerate(shapes):
        parts.append(f'<text x="{left + 110 * index}" y="42" fill="{colours[index % 4]}">■ {escape(shape)}</text>')
    for work, bars in ratios.items():
        parts.append(f'<text x="{left - 8}" y="{y + bar * len(bars) / 2 + 4}" text-anchor="end">{escape(work)}</text>')
        for shape, ratio in bars.items():
            colour = colours[shapes.index(shape) % 4]
            parts.append(f'<rect x="{left}" y="{y}" width="{ratio * scale:.0f}" height="{bar - 1}" fill="{colour}"/>')
            parts.append(f'<text x="{left + ratio * scale + 4:.0f}" y="{y + 9}" font-size="10">{ratio:.1f}×</text>')
            y += bar
        y += 8
    parts.append(f'<path d="M{left + scale:.0f} 50V{y}" stroke="#000" stroke-dasharray="3"/>')
    parts.append(f'<text x="{left + scale:.0f}" y="{y + 14}" text-anchor="middle">level</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="750" height="{y + 24}" font-family="sans-serif" '
        'font-size="13">\n<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
