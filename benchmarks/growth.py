"""Runs each main job at a usual size and at ten times that, each in a process of its own.

Usage: growth.py cpu [JOB...]

A time is the least of three. Memory is the most that is resident beyond the import's, and counts
the making of the inputs.
"""

import json
import resource
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gridstride as gs
from tables import figure, head, row

Work = Callable[[], object]


def normal(*shape: int) -> gs.Array:
    return gs.random.normal(size=shape, dtype=gs.float32)


def poisson(rows: int) -> gs.sparse.csr_array:
    """On a grid of 64 × 64 points by as many as it takes."""
    from scipy.sparse.linalg import LaplacianNd

    grid = LaplacianNd((rows // 4096, 64, 64), boundary_conditions="dirichlet", dtype=float)
    return gs.sparse.csr_array(-grid.tosparse())


def solve(rows: int, _: Path) -> Work:
    """A solve by multigrid, with its set-up; rows"""
    return partial(gs.sparse.solve, poisson(rows), gs.random.normal(size=rows), precond="amg")


def read(rows: int, folder: Path) -> Work:
    """Reading Matrix Market; rows"""
    gs.io.mmwrite(folder / "a.mtx", poisson(rows))
    return partial(gs.io.mmread, folder / "a.mtx")


def fused(length: int, _: Path) -> Work:
    """A fused sum; elements"""
    return partial(gs.fuse(lambda x: gs.sum(gs.tanh(x) * x)), normal(length))


def sort(length: int, _: Path) -> Work:
    """A sort; elements"""
    return partial(gs.sort, normal(length))


def save(length: int, folder: Path) -> Work:
    """Saving and loading safetensors; elements"""
    path, arrays = folder / "x.safetensors", {"x": normal(length)}

    def work() -> None:
        gs.save(path, arrays)
        gs.load(path)

    return work


def loss(items: int, _: Path) -> Work:
    """The CTC loss of 800 frames and 200 labels; items"""
    targets = gs.random.integers(1, 32, (items, 200))
    return partial(gs.ctc.loss_and_grad, normal(800, items, 32), targets)


def align(frames: int, _: Path) -> Work:
    """An alignment to 4000 labels; frames"""
    return partial(gs.ctc.align, normal(frames, 1, 32), gs.random.integers(1, 32, (1, 4000)))


def gradient(items: int, _: Path) -> Work:
    """The gradient of a perceptron; items"""
    x, targets = normal(items, 784), gs.random.integers(0, 10, items)

    def error(weights: list[gs.Array]) -> gs.Array:
        return gs.nn.cross_entropy(gs.nn.relu(x @ weights[0]) @ weights[1], targets)

    return partial(gs.grad(error), [normal(784, 256), normal(256, 10)])


USUAL = {
    solve: 1 << 18,
    read: 1 << 18,
    fused: 1 << 25,
    sort: 1 << 23,
    save: 1 << 24,
    loss: 32,
    align: 30_000,
    gradient: 4096,
}


def resident() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(name: str, size: int) -> None:
    before = resident()
    with tempfile.TemporaryDirectory() as folder:
        seconds = min(timeit.repeat(globals()[name](size, Path(folder)), number=1, repeat=3))
    print(json.dumps([seconds * 1e3, resident() - before]))


def main(device: str, *names: str) -> None:
    figures = ["Usual size", "ms", "Tenfold, times that", "MiB", "Tenfold, times that"]
    head("growth", device, ["Job; its size"], figures)
    for job, size in USUAL.items():
        if job.__name__ in names or not names:
            command = [sys.executable, __file__, "--measure", job.__name__]
            runs = (json.loads(subprocess.check_output([*command, str(size * k)])) for k in (1, 10))
            cells = [
                (figure(usual), f"{large / usual:.1f}") for usual, large in zip(*runs, strict=True)
            ]
            row(job.__doc__, f"{size:,}", *cells[0], *cells[1])


if __name__ == "__main__":
    if sys.argv[1] == "--measure":
        measure(sys.argv[2], int(sys.argv[3]))
    else:
        main(*sys.argv[1:])
