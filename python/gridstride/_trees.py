"""Arrays within tuples, lists, dictionaries and records."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from ._core import Array

ARRAYS = (Array, np.ndarray)


class _Hole:
    """Where a leaf was."""


def map_leaves(change: Callable[[Any], Any], tree: Any, leaves: tuple[type, ...] = ARRAYS) -> Any:
    """`tree`, with each value of one of these types changed."""
    if isinstance(tree, leaves):
        return change(tree)
    if isinstance(tree, tuple | list):
        make = getattr(tree, "_make", tuple if isinstance(tree, tuple) else list)
        return make([map_leaves(change, item, leaves) for item in tree])
    if isinstance(tree, dict):
        changed = copy.copy(tree)
        changed.update((key, map_leaves(change, item, leaves)) for key, item in tree.items())
        return changed
    if isinstance(tree, SimpleNamespace) or (is_dataclass(tree) and not isinstance(tree, type)):
        record = copy.copy(tree)
        for name in [it.name for it in fields(tree)] if is_dataclass(tree) else vars(tree):
            object.__setattr__(record, name, map_leaves(change, getattr(tree, name), leaves))
        return record
    return tree


class Skeleton:
    """A tree without its leaves, so that it keeps no array alive."""

    def __init__(self, holes: Any, count: int) -> None:
        self._holes, self.count = holes, count

    def fill(self, leaves: Iterable[Any]) -> Any:
        """The tree with these leaves."""
        rest = iter(leaves)
        return map_leaves(lambda _: next(rest), self._holes, (_Hole,))

    def leaves_of(self, tree: Any, what: str) -> list[Any]:
        """What stands in the places of its leaves in another `tree`, where None fills them all."""
        found: list[Any] = []

        def visit(holes: Any, part: Any) -> None:
            if isinstance(holes, _Hole) or part is None:
                map_leaves(lambda _: found.append(part), holes, (_Hole,))
            elif isinstance(holes, tuple | list):
                if not isinstance(part, tuple | list) or len(part) != len(holes):
                    raise TypeError(f"{what} must be a sequence of {len(holes)} here")
                for pair in zip(holes, part, strict=True):
                    visit(*pair)
            elif isinstance(holes, dict):
                if not isinstance(part, dict) or part.keys() != holes.keys():
                    raise TypeError(f"{what} must be a dictionary with the keys {list(holes)} here")
                for key, item in holes.items():
                    visit(item, part[key])
            elif isinstance(holes, SimpleNamespace) or is_dataclass(holes):
                for name in (
                    [it.name for it in fields(holes)] if is_dataclass(holes) else vars(holes)
                ):
                    visit(getattr(holes, name), getattr(part, name))

        visit(self._holes, tree)
        return found


def flatten(tree: Any, leaves: tuple[type, ...] = ARRAYS) -> tuple[list[Any], Skeleton]:
    """The values of these types in `tree`, and what is left of it."""
    found: list[Any] = []

    def take(leaf: Any) -> _Hole:
        found.append(leaf)
        return _Hole()

    holes = map_leaves(take, tree, leaves)
    return found, Skeleton(holes, len(found))
