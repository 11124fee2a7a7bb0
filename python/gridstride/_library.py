"""Operators from shared libraries."""

import inspect
import keyword
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import _core
from ._core import Operator


class Argument(NamedTuple):
    """An input or an output."""

    name: str
    is_optional: bool
    is_mutated: bool
    is_constant: bool
    is_saved: bool
    is_hidden: bool


class Attribute(NamedTuple):
    name: str
    type: str
    is_required: bool
    default: Any


class Description:
    """What an operator says of itself. The last attribute of a random one is its seed."""

    def __init__(self, operator: Operator) -> None:
        self.library, self.name, self.doc, inputs, outputs, attributes, self.is_random = (
            operator._describe()
        )
        self.inputs = [Argument(*it) for it in inputs]
        self.outputs = [Argument(*it) for it in outputs]
        self.attributes = [Attribute(*it) for it in attributes]

    def signature(self) -> inspect.Signature:
        Parameter, empty = inspect.Parameter, inspect.Parameter.empty
        parameters = [
            Parameter(
                spelled(it.name),
                Parameter.POSITIONAL_OR_KEYWORD,
                default=None if it.is_optional else empty,
            )
            for it in self.inputs
        ]
        for name, _, is_required, default in self.attributes:
            if is_required:
                default = None if self.is_random and name == "seed" else empty
            parameters.append(Parameter(spelled(name), Parameter.KEYWORD_ONLY, default=default))
        return inspect.Signature(parameters)


def spelled(name: str) -> str:
    """A name that Python allows."""
    return name + "_" * keyword.iskeyword(name)


class Library:
    """Has a function for each operator of one file. Iterating gives them all."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.__file__ = os.path.abspath(path)
        self.__name__, self.__doc__, self._operators = _core.load_library(path)
        for operator in self._operators:
            described = Description(operator)
            vars(operator).update(
                __name__=described.name,
                __doc__=described.doc,
                __signature__=described.signature(),
            )
            setattr(self, spelled(described.name), operator)

    def __getattr__(self, name: str) -> Operator:
        offered = [it for it in vars(self) if not it.startswith("_")]
        raise AttributeError(f"the library has no operator {name!r}, only {offered}")

    def __iter__(self) -> Iterator[Operator]:
        return iter(self._operators)

    def __repr__(self) -> str:
        return f"<library {self.__name__!r} from {self.__file__!r}>"


def load_library(path: str | os.PathLike[str]) -> Library:
    """Loads the operators in this file, whose code then runs in this process.

    Each takes its inputs by position or name, and its attributes by name. It returns an array, a
    tuple of them, or `None`. Each load gives operators with new state, and if the file has been
    built again, with its new code. What cannot be loaded raises `OSError`.
    """
    return Library(path)
