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


def _is_record(tree: Any) -> bool:
    return isinstance(tree, SimpleNamespace) or (is_dataclass(tree) and not isinstance(tree, type))


def _items(branch: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(branch, tuple | list | dict):
        return branch.items() if isinstance(branch, dict) else enumerate(branch)
    names = [it.name for it in fields(branch)] if is_dataclass(branch) else vars(branch)
    return [(name, getattr(branch, name)) for name in names]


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
    if _is_record(tree):
        record = copy.copy(tree)
        for name, item in _items(tree):
            object.__setattr__(record, name, map_leaves(change, item, leaves))
        return record
    return tree


class Skeleton:
    """A tree without its leaves, so that it keeps no array alive."""

    def __init__(self, holes: Any) -> None:
        self._holes = holes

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
            elif _is_record(holes):
                for name, item in _items(holes):
                    visit(item, getattr(part, name))

        visit(self._holes, tree)
        return found


def named(tree: Any, path: str = "") -> list[tuple[str, Any]]:
    """The arrays in `tree`, each with the keys that lead to it, joined by dots."""
    if isinstance(tree, ARRAYS):
        return [(path or "0", tree)]
    if isinstance(tree, tuple | list | dict) or _is_record(tree):
        prefix = path and path + "."
        return [it for key, item in _items(tree) for it in named(item, f"{prefix}{key}")]
    return []


def others(tree: Any, leaves: tuple[type, ...]) -> list[Any]:
    """What is in `tree` and is neither a branch nor of one of these types."""
    if isinstance(tree, leaves):
        return []
    if isinstance(tree, tuple | list | dict) or _is_record(tree):
        return [it for _, item in _items(tree) for it in others(item, leaves)]
    return [tree]


def flatten(tree: Any, leaves: tuple[type, ...] = ARRAYS) -> tuple[list[Any], Skeleton]:
    """The values of these types in `tree`, and what is left of it."""
    found: list[Any] = []

    def take(leaf: Any) -> _Hole:
        found.append(leaf)
        return _Hole()

    holes = map_leaves(take, tree, leaves)
    return found, Skeleton(holes)
