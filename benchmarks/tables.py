"""The Markdown tables that the benchmarks print.

A comment names each, and `publish.py` puts it under the same comment in docs/performance.md.
"""

import math
from collections.abc import Iterable


def head(name: str, device: str, labels: Iterable[str], figures: Iterable[str] = ()) -> None:
    """Starts a table with columns of words, and then columns of numbers."""
    columns = [(it, "---") for it in labels] + [(it, "--:") for it in figures]
    print(f"\n<!-- {name} on {device} -->\n")
    row(*(title for title, _ in columns))
    print(f"|{'|'.join(rule for _, rule in columns)}|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def figure(value: float) -> str:
    """With three digits at least, and no exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value or 1)))}f}"


def ratio(theirs: float, ours: float) -> str:
    """A speed-up. The charts show every cell that ends so."""
    return f"{theirs / ours:.2f}×"


def beside(ours: float, theirs: float) -> list[str]:
    """Our time and the speed-up."""
    return [figure(ours), ratio(theirs, ours)]


def extents(shape: Iterable[int]) -> str:
    raised = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
    return "×".join(
        f"2{str(it.bit_length() - 1).translate(raised)}"
        if it > 99_999 and it.bit_count() == 1
        else str(it)
        for it in shape
    )
