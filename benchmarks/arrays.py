"""Times the Python package beside PyTorch, and on a CPU also NumPy, in one process.

Usage: arrays.py DEVICE [WORD...], where the words pick the cases whose names have one.

Every library allocates its result, and has the same inputs. Each result is compared with the peer's
before it is timed. The libraries take turns, and a time is the median of its samples.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

import gridstride as gs
from tables import beside, extents, figure, head, ratio, row
from turns import medians, seconds

IMPORT = """
import numpy, time
start = time.perf_counter()
import gridstride
print(time.perf_counter() - start)
"""

Function = Callable[..., Any]


@dataclass
class Case:
    name: str
    dtype: str
    shapes: list[tuple[int, ...]]
    # It takes the library, and then the arrays.
    function: Function
    # On a GPU the peer is then `torch.compile`.
    is_compiled: bool = False


def chain(xp: Any, a: Any, b: Any) -> Any:
    return 0.5 * a * (1 + xp.tanh(0.79788456 * (a + 0.044715 * a * a * a))) + b


def transposed(xp: Any, a: Any) -> Any:
    return a.T.contiguous() if xp is torch else a.T.copy()


def sums(axis: int | tuple[int, ...] | None) -> Function:
    return lambda xp, a: xp.sum(a, axis=axis)


def cases(is_gpu: bool) -> Iterator[Case]:
    length, side = (1 << 28, 1 << 14) if is_gpu else (1 << 25, 1 << 12)
    flat, square, cube = (length,), (side, side), (side // 64, side // 16, 1024)
    for dtype in ("float32", "float16"):
        yield Case("add", dtype, [flat, flat], lambda xp, a, b: a + b)
        yield Case("scale", dtype, [flat], lambda xp, a: a * 3.0)
        yield Case("exp", dtype, [flat], lambda xp, a: xp.exp(a))
        yield Case("tanh", dtype, [flat], lambda xp, a: xp.tanh(a))
        yield Case("compare", dtype, [flat, flat], lambda xp, a, b: a < b)
        yield Case("add a row", dtype, [square, (side,)], lambda xp, a, b: a + b)
        yield Case("add a column", dtype, [square, (side, 1)], lambda xp, a, b: a + b)
        yield Case("add neighbours", dtype, [flat], lambda xp, a: a[1:] + a[:-1])
        yield Case("transposed copy", dtype, [square], transposed, is_compiled=is_gpu)
        yield Case("ten-op chain", dtype, [flat, flat], chain, is_compiled=True)
        yield Case("sum", dtype, [flat], sums(None))
        narrow = (side * side // 32, 32)
        for shape in (square, (side - 1, side - 1), narrow, narrow[::-1], cube):
            for axis in range(len(shape)):
                yield Case(f"sum along {axis}", dtype, [shape], sums(axis))
        yield Case("sum along 0 and 2", dtype, [cube], sums((0, 2)))
    matrices: list[tuple[int, ...]] = [(side // (2 if is_gpu else 4),) * 2] * 2
    for dtype in ("float32", "float16") if is_gpu else ("float32",):
        yield Case("matmul", dtype, matrices, lambda xp, a, b: a @ b)
    for dtype in ("float64", "bfloat16") if is_gpu else ():
        yield Case("matmul in `float64` and `bfloat16`", dtype, matrices, lambda xp, a, b: a @ b)
    yield Case("tiny add", "float32", [(8,), (8,)], lambda xp, a, b: a + b)


def contestants(case: Case, device: str) -> dict[str, tuple[Function, list[Any]]]:
    torch.manual_seed(1)
    tensors = [
        torch.randn(it, dtype=getattr(torch, case.dtype), device=device) for it in case.shapes
    ]
    ours = [gs.from_dlpack(it) for it in tensors]
    is_fused = case.function is chain
    found = {"ours": (gs.fuse(case.function) if is_fused else case.function, [gs, *ours])}
    if device == "cuda" and case.is_compiled:
        return found | {
            "torch.compile": (torch.compile(case.function, dynamic=False), [torch, *tensors])
        }
    found["PyTorch"] = (case.function, [torch, *tensors])
    if device == "cpu":
        found["NumPy"] = (case.function, [np, *(it.numpy() for it in tensors)])
    return found


def measure(case: Case, device: str) -> dict[str, float]:
    runs = contestants(case, device)
    (ours, arguments), (theirs, tensors) = list(runs.values())[:2]
    found, expected = torch.from_dlpack(ours(*arguments)).float(), theirs(*tensors).float()
    if not (found - expected).norm() <= 0.01 * expected.norm():
        raise AssertionError(f"{case.name}: the results differ")
    del found, expected
    return medians(device, {name: partial(it, *given) for name, (it, given) in runs.items()})


def first_call(library: str) -> float:
    """The chain's first call in a process whose GPU has started, with empty caches."""
    a, b = torch.randn(2, 1 << 20, dtype=torch.float16, device="cuda")
    torch.cuda.synchronize()
    if library == "ours":
        return seconds("cuda", partial(gs.fuse(chain), gs, gs.from_dlpack(a), gs.from_dlpack(b)), 1)
    return seconds("cuda", partial(torch.compile(chain), torch, a, b), 1)


def in_new_process(*arguments: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        caches = dict.fromkeys(
            (
                "GRIDSTRIDE_CACHE_DIR",
                "TORCHINDUCTOR_CACHE_DIR",
                "TRITON_CACHE_DIR",
                "CUDA_CACHE_PATH",
            ),
            cache,
        )
        return float(subprocess.check_output([sys.executable, *arguments], env=os.environ | caches))


def cells(times: dict[str, float]) -> list[str]:
    return beside(times.pop("ours") * 1e6, min(times.values()) * 1e6)


def main(device: str, *words: str) -> None:
    def is_picked(name: str) -> bool:
        return not words or any(word in name for word in words)

    rows = defaultdict[tuple[str, str], list[Case]](list)
    for case in cases(device == "cuda"):
        rows[case.name, extents(case.shapes[0])].append(case)
    figures = ["`float32`, µs", "Speed-up", "`float16`, µs", "Speed-up"]
    head("arrays", device, ["Case", "Shape"], figures)
    for labels, alike in rows.items():
        if is_picked(", ".join(labels)):
            found = [cell for case in alike for cell in cells(measure(case, device))]
            row(*labels, *found, *[""] * (len(figures) - len(found)))
    if is_picked("first call"):
        head("first calls", device, ["First call"], ["gridstride, s", "Peer, s", "Speed-up"])
        median = statistics.median(in_new_process("-c", IMPORT) for _ in range(5))
        row("The import, beyond NumPy's", figure(median), "", "")
        if device == "cuda":
            ours, theirs = (in_new_process(__file__, "--first-call", it) for it in ("ours", "peer"))
            row("The chain, with empty caches", figure(ours), figure(theirs), ratio(theirs, ours))


if __name__ == "__main__":
    if sys.argv[1] == "--first-call":
        print(first_call(sys.argv[2]))
    else:
        main(*sys.argv[1:])
