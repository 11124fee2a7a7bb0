"""The names that programs may rely on are those in api/. They may grow, but none may go."""

import html
import importlib
import inspect
import os
import re
import sys
from pathlib import Path

import pytest

from libraries import ROOT, run

MODULES = ["ctc", "dist", "fft", "io", "linalg", "nn", "optim", "random", "sparse", "sparse.linalg"]
# Programs are given these, and do not make them.
GIVEN = {"Multigrid", "Optimizer", "Outcome", "Solution", "TimedText"}
# Types of other crates, whose members are not ours to promise.
OTHERS = {"f16", "bf16", "Complex"}
# What rustdoc calls the members of a page's own item. Those of a trait's `impl` have another class.
MEMBER = re.compile(
    r'id="(?:variant|structfield|tymethod|method|associatedconstant|associatedtype)\.([\w.]+)"'
    r' class="(?![^"]*trait-impl)'
)


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    keywords = [it.name for it in found if it.kind == it.KEYWORD_ONLY]
    placed = [it for it in found if it.kind <= it.POSITIONAL_OR_KEYWORD and it.name != "self"]
    return keywords + [
        f"{k}" + f": {it.name}" * (it.kind != it.POSITIONAL_ONLY) for k, it in enumerate(placed)
    ]


def python_names(*modules):
    for module in map(importlib.import_module, modules):
        found = {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
        for name, kind in list(found.items()):
            bases = kind.__mro__ if inspect.isclass(kind) else ()
            own = (it for base in bases for it in own_names(base))
            found |= {f"{name}.{it}": getattr(kind, it, None) for it in own}
        for name, it in found.items():
            yield (
                name,
                parameters(it) if callable(it) and name.rpartition(".")[2] not in GIVEN else [],
            )


def own_names(kind):
    names = [*vars(kind), *inspect.get_annotations(kind)]
    return [it for it in names if kind.__module__.startswith("gridstride") and it[0] != "_"]


def python():
    return python_names("gridstride", *(f"gridstride.{it}" for it in MODULES))


def torch():
    pytest.importorskip("torch")
    return python_names("gridstride.torch")


def command(*words):
    text = run(sys.executable, "-m", "gridstride", *words, "-h")
    yield " ".join(["gridstride", *words]), re.findall(r"^ +(?:-\w, )?(--[\w-]+)", text, re.M)
    commands = text.partition("Commands:")[2].partition("\n\n")[0]
    for word in re.findall(r"^  (?!help)(\w+)", commands, re.M):
        yield from command(*words, word)


def rust():
    if "GRIDSTRIDE_TEST_RUSTDOC" not in os.environ:
        pytest.skip("GRIDSTRIDE_TEST_RUSTDOC is not set")
    for crate in ("gridstride", "gridstride_abi"):
        folder = Path(os.environ["GRIDSTRIDE_TEST_RUSTDOC"], crate)
        listed = (folder / "all.html").read_text(encoding="utf-8")
        for page, name in re.findall(r'<li><a href="([^"#]+\.html)">([^<]+)</a>', listed):
            text = (folder / page).read_text(encoding="utf-8")
            own = re.split(r'<h2 id="(?:deref-methods|foreign-impls|implementors|synthetic)', text)[
                0
            ]
            yield (
                f"{crate}::{html.unescape(name)}",
                [] if name in OTHERS else sorted(set(MEMBER.findall(own))),
            )


def facts(lines):
    """Each name, and each of its parameters or members with it."""
    parts = [line.rstrip(")").split(" (") for line in lines]
    return {it[0] for it in parts} | {
        f"{it[0]} ({member})" for it in parts if it[1:] for member in it[1].split(", ")
    }


@pytest.mark.parametrize("names", [python, torch, command, rust])
def test_the_public_names_are_those_on_record(names):
    path = ROOT / f"api/{names.__name__}.txt"
    lines = sorted({name + f" ({', '.join(more)})" * bool(more) for name, more in names()})
    found, recorded = facts(lines), facts(path.read_text().splitlines())
    assert not sorted(recorded - found), "programs may rely on these"
    if "GRIDSTRIDE_TEST_RECORD" in os.environ:
        path.write_text("".join(f"{it}\n" for it in lines))
    else:
        assert not sorted(found - recorded), "to make these public, set GRIDSTRIDE_TEST_RECORD"
