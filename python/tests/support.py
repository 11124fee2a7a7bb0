"""What the tests share. NumPy is the reference."""

import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import gridstride as gs

ROOT = Path(__file__).parents[2]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *FLOATS, *COMPLEX]


def host(x):
    return np.asarray(x.to_device("cpu"))


def same(found, expected, ulps=0, atol=0):
    """The same dtype and shape, and values within so many epsilons."""
    found, expected = host(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "fc" and (ulps or atol):
        info = np.finfo(expected.dtype)
        rtol, atol = ulps * float(info.eps), atol + float(info.smallest_subnormal)
        np.testing.assert_allclose(found, expected, rtol=rtol, atol=atol)
    else:
        np.testing.assert_array_equal(found, expected)


def sample(rng, shape, dtype):
    """Moderate values of both signs."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if kind in "iu":
        return np.asarray(rng.integers(0 if kind == "u" else -9, 10, shape)).astype(dtype)
    values = rng.normal(size=shape) + (1j * rng.normal(size=shape) if kind == "c" else 0)
    return np.asarray(values).astype(dtype)


def strided(rng, shape, dtype, device):
    """One array twice, as NumPy's and as ours, with a random order of axes, steps and start."""
    order = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 1, 1, 2, -1], len(shape))
    skipped = rng.choice([0, 0, 1, 8], len(shape)) * (np.arange(len(shape)) >= len(shape) - 2)
    base = sample(rng, np.array(shape, int)[order] * abs(steps) + skipped, dtype)
    ours = gs.asarray(base, device=device, copy=True)
    for key in ([slice(skip, None) for skip in skipped], [slice(None, None, it) for it in steps]):
        base, ours = base[(*key, ...)], ours[(*key, ...)]
    return base.transpose(np.argsort(order)), gs.permute_dims(ours, np.argsort(order))


def random_shape(rng, most, axes=4):
    """Often with an extent that is a multiple of a pack, or just beside one."""
    while True:
        shape = rng.choice([1, 2, 3, 5, 8, 16, 17, 33, 64, 130, 1100, 5000], rng.integers(axes + 1))
        if shape.prod(dtype=float) <= most:
            return tuple(shape.tolist())


def most_elements(device):
    return 3000 if device == "sim" else 400_000


def run_script(text, **variables):
    """Runs it in a process of its own, which must succeed, and returns what it prints."""
    command = [sys.executable, "-c", "import gridstride as gs\n" + textwrap.dedent(text)]
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def profile_of(text, folder, **variables):
    """The events of a script's profile."""
    run_script(text, GRIDSTRIDE_PROFILE=str(folder / "profile.json"), **variables)
    return [it for it in json.loads((folder / "profile.json").read_text()) if it["ph"] == "X"]


def fragments(page):
    """The samples that need something first, and so are no doctests."""
    found = re.findall(r"```py\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    assert found
    return "".join(found)
