"""The benchmark's rows as Markdown tables, and as a chart."""
import math
import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional

SETTING = "Measured on"
LEAST_GAIN = 1.1


@dataclass
class Row:
    """Times are the best so far, in microseconds."""
    name: str
    variant: str
    ours: float = math.inf
    note: str = ""
    theirs: dict[str, float] = field(default_factory=dict)
    gains: list[float] = field(default_factory=list)  # over one thread, in each turn

    def add_turn(self, ours: float, alone: float, note: str, theirs: dict[str, float]) -> None:
        self.ours, self.note = min((self.ours, self.note), (ours, note))
        self.gains.append(alone / ours)
        self.theirs = {peer: min(time, self.theirs.get(peer, math.inf)) for peer, time in theirs.items()}

    def ratio(self) -> Optional[float]:
        return min(self.theirs.values()) / self.ours if self.theirs else None


def rounded(number: float) -> str:
    """To three digits."""
    return f"{float(f'{number:.3g}'):,.10g}"


def ratio_text(ratio: float) -> str:
    """Rounded down, so that no loss shows as 1."""
    text = f"{math.floor(ratio * 100) / 100:.2f}" if ratio < 10 else str(math.floor(ratio))
    return f"**{text} lost**" if ratio < 1 else text


def gain_text(gains: list[float]) -> str:
    """Noise goes both ways, so a gain or a loss counts only if each of several turns shows it."""
    if len(gains) < 3 or not (min(gains) > LEAST_GAIN or max(gains) < 1 / LEAST_GAIN):
        return "none shown"
    return ratio_text(statistics.median(gains))


def cells_of(row: Row, threads: int) -> dict[str, str]:
    """By heading. A variant has columns of its own, beside those of its case."""
    cells = {"µs": rounded(row.ours)}
    if threads > 1:
        cells["Gain over one thread"] = gain_text(row.gains)
    if ratio := row.ratio():
        cells.update({peer: rounded(time) for peer, time in row.theirs.items()})
        cells["Ratio"] = ratio_text(ratio)
    if row.note:
        cells["Note"] = row.note
    return {f"{row.variant}\n{heading}": text for heading, text in cells.items()}


def table(title: str, cases: dict[str, dict[str, str]]) -> str:
    keys = list(dict.fromkeys(key for cells in sorted(cases.values(), key=len, reverse=True) for key in cells))
    headings = [f"{variant.capitalize()}, µs" if variant and heading == "µs" else heading
                for variant, heading in (key.split("\n") for key in keys)]
    lines = [[title, *headings], ["---", *("---" if heading == "Note" else "--:" for heading in headings)],
             *([case, *(cells.get(key, "") for key in keys)] for case, cells in cases.items())]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def tables(rows: list[Row], threads: int) -> list[str]:
    """One for each group."""
    groups: dict[str, dict[str, dict[str, str]]] = {}
    for row in rows:
        group, case = row.name.split("/", 1)
        groups.setdefault(group, {}).setdefault(case, {}).update(cells_of(row, threads))
    return [table(f"`{group}`" + (f", {threads} threads" if threads > 1 else ""), cases)
            for group, cases in groups.items()]


def write_page(page: Path, setting: str, new_tables: list[str]) -> None:
    """Each table replaces the one with its title, if the page has that."""
    text = re.sub(f"^{SETTING} .*", lambda _: setting, page.read_text(), flags=re.MULTILINE)
    for new in new_tables:
        title = re.escape(new[:new.index(" |") + 2])
        text = re.sub(rf"^{title}.*(\n\|.*)*", lambda _: new, text, flags=re.MULTILINE)
    page.write_text(text)


def write_chart(path: Path, rows: list[Row]) -> None:
    """The training steps' ratios, as bars on a logarithmic scale from 1."""
    def place(ratio: float) -> float:
        return 260 + 190 * math.log10(ratio)

    ratios = {f"{row.name.removeprefix('train/')} {row.variant}".strip(): ratio
              for row in rows if row.name.startswith("train/") and (ratio := row.ratio())}
    bottom = 44 + 22 * len(ratios)
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{bottom + 26}" '
             'font-family="sans-serif" font-size="12">', '<rect width="100%" height="100%" fill="#fff"/>',
             '<text x="10" y="22" font-size="14">Training: the fastest peer\'s time over ours</text>']
    for tick in (0.3, 1, 3, 10, 30):
        parts.append(f'<path d="M{place(tick):.0f} 36V{bottom}" stroke="#ccc"/><text x="{place(tick):.0f}" '
                     f'y="{bottom + 16}" text-anchor="middle">{tick}</text>')
    for i, (name, ratio) in enumerate(ratios.items()):
        y, (left, right) = 42 + 22 * i, sorted((place(1), place(ratio)))
        parts.append(f'<text x="10" y="{y + 12}">{name}</text><rect x="{left:.0f}" y="{y}" height="16" '
                     f'width="{right - left:.1f}" fill="{"#0072b2" if ratio >= 1 else "#d55e00"}"/>'
                     f'<text x="{right + 5:.0f}" y="{y + 12}">{ratio_text(ratio).strip("*")}</text>')
    path.write_text("\n".join([*parts, "</svg>\n"]))
