"""What the functions take."""

from typing import Any, Literal, TypeAlias

Layout: TypeAlias = Literal["TNC", "NTC"]
Reduction: TypeAlias = Literal["none", "sum", "mean"]
# An array of ours or of another library, or a list.
Values: TypeAlias = Any


def padded(targets: Values, lengths: Values | None) -> tuple[Values, Values | None]:
    """Lets targets be lists of different lengths."""
    if not (isinstance(targets, list | tuple) and targets and isinstance(targets[0], list | tuple)):
        return targets, lengths
    width = max(map(len, targets))
    rows = [[*row, *[-1] * (width - len(row))] for row in targets]
    return rows, [len(row) for row in targets] if lengths is None else lengths
