"""What the functions take."""

from typing import Any, Literal, TypeAlias

Layout: TypeAlias = Literal["TNC", "NTC"]
Reduction: TypeAlias = Literal["none", "sum", "mean"]
# An array of ours or of another library, or a list.
Values: TypeAlias = Any


def padded(targets: Values, lengths: Values | None) -> tuple[Values, Values | None]:
    """Lets targets be a list of rows, which may have different lengths."""
    if not (isinstance(targets, list | tuple) and targets):
        return targets, lengths
    if not (isinstance(targets[0], list | tuple) or getattr(targets[0], "ndim", 0) > 0):
        return targets, lengths
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in targets]
    width = max(map(len, rows))
    filled = [[*row, *[-1] * (width - len(row))] for row in rows]
    return filled, [len(row) for row in rows] if lengths is None else lengths
