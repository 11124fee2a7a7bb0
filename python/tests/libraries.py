"""Builds and finds the operator libraries of the tests."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

import gridstride as gs

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]
COMPILERS = {
    "gcc": ["gcc", "-std=c11", "-fPIC", *STRICT],
    "g++": ["g++", "-x", "c++", "-std=c++17", "-fPIC", *STRICT],
    "nvcc": ["nvcc", "-x", "cu", "-std=c++17", "-Xcompiler", "-fPIC", "-Werror", "all-warnings"],
}


def run(*command, status=0, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"there is no {command[0]}")
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def command(*arguments, **options):
    """What `gridstride` says, as JSON."""
    return json.loads(run(sys.executable, "-m", "gridstride", *arguments, "--json", **options))


def compiled(path, *sources, compiler="gcc"):
    """The sources may include flags."""
    run(*COMPILERS[compiler], "-shared", "-I", ROOT / "include", *sources, "-o", path)
    return path


def from_text(folder, text, name="text"):
    (folder / f"{name}.c").write_text('#include "gridstride.h"\n' + text)
    return compiled(folder / f"lib{name}.so", folder / f"{name}.c", "-Wno-error")


def frozen(folder, step=1):
    """It includes the header beside it, not today's."""
    source = ROOT / "libraries/frozen/v1/first.c"
    return compiled(folder / f"libfirst{step}.so", source, f"-DSTEP={step}")


def rust_path(name):
    if "GRIDSTRIDE_TEST_LIBRARIES" not in os.environ:
        pytest.skip("GRIDSTRIDE_TEST_LIBRARIES is not set")
    return Path(os.environ["GRIDSTRIDE_TEST_LIBRARIES"]) / f"lib{name}.so"


def rust(name):
    return gs.load_library(rust_path(name))
