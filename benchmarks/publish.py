"""Puts the tables that benchmarks printed into docs/performance.md, and draws its charts anew.

Usage: publish.py OUTPUT...
"""

import re
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs/performance.md"
TABLE = re.compile(r"^<!-- (?P<name>.+) on (?P<device>\w+) -->\n\n(?P<rows>(?:\|.*\n)+)", re.M)
SPEED_UP = re.compile(r"(\d+\.\d+)× \|")


def with_tables(page: str, output: str) -> str:
    """The page's other tables stay as they are."""
    fresh = {it.group("name", "device"): it[0] for it in TABLE.finditer(output)}
    old = {it.group("name", "device"): it[0] for it in TABLE.finditer(page)}
    if not fresh:
        sys.exit("there are no tables to publish")
    for key, table in fresh.items():
        if key not in old:
            sys.exit(f"the page has no place for {' on '.join(key)}")
        if table.count("\n") < old[key].count("\n"):
            sys.exit(
                f"{' on '.join(key)} has lost rows: if it should, take them off the page first"
            )
    return TABLE.sub(lambda it: fresh.get(it.group("name", "device"), it[0]), page)


def speed_ups(page: str, device: str) -> dict[str, list[float]]:
    tables = (it for it in TABLE.finditer(page) if it["device"] == device)
    found = {it["name"]: list(map(float, SPEED_UP.findall(it["rows"]))) for it in tables}
    return {name: ratios for name, ratios in found.items() if ratios}


def draw(tables: dict[str, list[float]], path: Path) -> None:
    """A line for each table, with a dot for each speed-up."""
    figure = Figure(figsize=(8, 0.9 + 0.28 * len(tables)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Times as fast as the peer")
    for colour, is_loss in [("tab:blue", False), ("tab:red", True)]:
        lines = enumerate(tables.values())
        dots = [(it, line) for line, ratios in lines for it in ratios if (it < 1) == is_loss]
        axes.plot([x for x, _ in dots], [y for _, y in dots], "o", color=colour, alpha=0.5)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(tables)), list(tables))
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    # The same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main(outputs: list[str]) -> None:
    page = PAGE.read_text(encoding="utf-8")
    for output in outputs:
        page = with_tables(page, Path(output).read_text(encoding="utf-8"))
    PAGE.write_text(page, encoding="utf-8")
    for device in ("cuda", "cpu"):
        draw(speed_ups(page, device), PAGE.with_name(f"performance-{device}.svg"))


if __name__ == "__main__":
    main(sys.argv[1:])
