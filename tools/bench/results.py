"""What the benchmark finds, and how it is shown."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from keyrange.tools.bench.spread import Spread, Tally, median_spread

OURS = "keyrange"
# Shown as a floor. It stores nothing, so it is no peer.
FLOOR = "cKDTree"
# The two sides of a ratio in which keyrange need not be the divisor.
ONE, OTHER = "one", "other"


def _spread_as_json(spread: Spread | None, *, is_ratio: bool = True) -> dict[str, Any] | None:
    if spread is None:
        return None
    return {"low": spread.low, "high": spread.high, "rounds": spread.rounds, "level": is_ratio and spread.is_level}


class Race(NamedTuple):
    """One kind of work on every engine, in microseconds. `ratio` is the fastest peer's time ÷ keyrange's.

    `sidelined` are the peers that were too far behind to take every turn.
    """

    work: str
    shape: str
    times: dict[str, float]
    p99s: dict[str, float]
    fastest_peer: str | None
    ratio: Spread | None
    tail_ratio: Spread | None = None
    sidelined: tuple[str, ...] = ()

    @classmethod
    def of(cls, work: str, shape: str, tally: Tally, trial: Mapping[str, float] | None = None) -> "Race":
        """A peer that took no turn is shown with its time in the `trial`."""
        times = {**(trial or {}), **{name: tally.typical(name) for name in tally.names}}
        peer = tally.least(but=(OURS, FLOOR))
        sidelined = tuple(name for name in times if name != peer and len(tally.of(name)) < len(tally.rounds))
        return cls(work, shape, times, {}, peer, tally.ratio(peer, OURS) if peer else None, None, sidelined)

    def with_tails(self, tails: Tally) -> "Race":
        """The ratio of the p99s is to the peer with the best one."""
        peer = tails.least(but=(OURS, FLOOR))
        p99s = {name: tails.typical(name) for name in tails.names}
        return self._replace(p99s=p99s, tail_ratio=tails.ratio(peer, OURS) if peer else None)

    def as_json(self) -> dict[str, Any]:
        return {
            "work": self.work,
            "shape": self.shape,
            "medians": self.times,
            "p99s": self.p99s,
            "fastest_peer": self.fastest_peer,
            "ratio": self.ratio and self.ratio.value,
            "spread": _spread_as_json(self.ratio),
            "tail_ratio": self.tail_ratio and self.tail_ratio.value,
            "tail_spread": _spread_as_json(self.tail_ratio),
            "sidelined": list(self.sidelined),
            # Programs written for version 0.1.0 may read these.
            **dict.fromkeys(("target", "tail_target", "met")),
        }


class Figure(NamedTuple):
    """One number about keyrange, with the measurements behind it. It has no spread if it was measured once."""

    name: str
    value: float
    unit: str
    detail: str
    spread: Spread | None = None

    def noting(self, remark: str) -> "Figure":
        return self._replace(detail=f"{self.detail}; {remark}")

    def as_json(self) -> dict[str, Any]:
        spread = _spread_as_json(self.spread, is_ratio=self.unit == "×")
        # Programs written for version 0.1.0 may read the last three.
        return self._asdict() | {"spread": spread} | dict.fromkeys(("at_most", "at_least", "met"))


Result = Race | Figure


def number(value: float) -> str:
    if 0 < value < 0.1:
        return f"{value:.3f}"
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def compared(name: str, tally: Tally, unit: str = "µs", one: str = ONE, other: str = OTHER) -> Figure:
    ratio = tally.ratio(one, other)
    detail = f"{number(tally.typical(one))} {unit} against {number(tally.typical(other))} {unit}"
    return Figure(name, ratio.value, "×", detail, ratio)


def compared_once(name: str, one: float, other: float, unit: str = "µs") -> Figure:
    return compared(name, Tally([{ONE: one, OTHER: other}]), unit)


def median_figure(name: str, values: Sequence[float], unit: str, detail: str) -> Figure:
    spread = median_spread(values)
    return Figure(name, spread.value, unit, detail, spread)


def missing(what: str, remedy: str) -> Figure:
    return Figure(f"{what} is missing", 0, "", remedy)


def with_spread(spread: Spread, unit: str = "×") -> str:
    if spread.rounds == 1:
        return f"{number(spread.value)}{unit} (one run)"
    interval = f"({number(spread.low)}–{number(spread.high)})"
    return f"level {interval}" if unit == "×" and spread.is_level else f"{number(spread.value)}{unit} {interval}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Unpadded, as the tables in the docs are."""
    for line in (header, ["---"] * len(header), *rows):
        yield "| " + " | ".join(line) + " |"
    yield ""


def _time_cell(race: Race, name: str) -> str:
    if name not in race.times:
        return ""
    tail = f" / {number(race.p99s[name])}" if name in race.p99s else ""
    return ("~" if name in race.sidelined else "") + number(race.times[name]) + tail


def _race_cells(race: Race, engines: Sequence[str]) -> list[str]:
    ratios = " / ".join(with_spread(ratio) for ratio in (race.ratio, race.tail_ratio) if ratio is not None)
    return [race.work, *(_time_cell(race, name) for name in engines), ratios]


def _figure_cells(figure: Figure) -> list[str]:
    spread = figure.spread or Spread(figure.value, figure.value, figure.value, rounds=1)
    return [figure.name, with_spread(spread, figure.unit), figure.detail]


def as_markdown(results: Sequence[Result]) -> Iterator[str]:
    races = [result for result in results if isinstance(result, Race)]
    for shape in dict.fromkeys(race.shape for race in races):
        rows = [race for race in races if race.shape == shape]
        engines = list(dict.fromkeys(name for race in rows for name in race.times))
        units = "µs / p99" if any(race.p99s for race in rows) else "µs"
        yield from _table([f"{shape}: {units}", *engines, "Ratio"], (_race_cells(race, engines) for race in rows))
    if figures := [result for result in results if isinstance(result, Figure)]:
        yield from _table(["Figure", "Value", "From"], map(_figure_cells, figures))


def as_chart(results: Sequence[Result]) -> str:
    """An SVG of each race's ratio, one bar for each shape."""
    ratios: dict[str, dict[str, Spread]] = {}
    for race in results:
        if isinstance(race, Race) and race.ratio is not None:
            ratios.setdefault(race.work, {})[race.shape] = race.ratio
    shapes = list(dict.fromkeys(shape for bars in ratios.values() for shape in bars))
    colours = "#2563b0", "#c2570c", "#1d7d4d", "#7048b6"
    left, bar, y = 310, 11, 56
    scale = 320 / max([2, *(ratio.value for bars in ratios.values() for ratio in bars.values())])
    parts = ['<text x="12" y="20" font-weight="bold">Speed of keyrange ÷ speed of the fastest peer</text>']
    for index, shape in enumerate(shapes):
        parts.append(f'<text x="{left + 110 * index}" y="42" fill="{colours[index % 4]}">■ {escape(shape)}</text>')
    for work, bars in ratios.items():
        parts.append(f'<text x="{left - 8}" y="{y + bar * len(bars) / 2 + 4}" text-anchor="end">{escape(work)}</text>')
        for shape, ratio in bars.items():
            colour, width, label = colours[shapes.index(shape) % 4], ratio.value * scale, with_spread(ratio)
            parts.append(f'<rect x="{left}" y="{y}" width="{width:.0f}" height="{bar - 1}" fill="{colour}"/>')
            parts.append(f'<text x="{left + width + 4:.0f}" y="{y + 9}" font-size="10">{label}</text>')
            y += bar
        y += 8
    parts.append(f'<path d="M{left + scale:.0f} 50V{y}" stroke="#000" stroke-dasharray="3"/>')
    parts.append(f'<text x="{left + scale:.0f}" y="{y + 14}" text-anchor="middle">level</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="750" height="{y + 24}" font-family="sans-serif" '
        'font-size="13">\n<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
