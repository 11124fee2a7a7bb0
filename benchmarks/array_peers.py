"""The primitives' peers among array libraries: PyTorch, and on a CPU also NumPy.

The inputs and the check are those of crates/gridstride/benches/primitives/inputs.rs. Where a peer
can write into an output that exists, it does, as gridstride does.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

Work = Callable[[], Any]
Timing = dict[str, float]


def hashes(device: str, first: int, length: int) -> Any:
    """SplitMix64, in signed integers."""

    def mixed(z: Any, shift: int, factor: int) -> Any:
        return (z ^ (z >> shift & (1 << 64 - shift) - 1)) * (factor - (1 << 64))

    z = torch.arange(first + 1, first + length + 1, device=device) * (
        0x9E3779B97F4A7C15 - (1 << 64)
    )
    return mixed(mixed(z, 30, 0xBF58476D1CE4E5B9), 27, 0x94D049BB133111EB) >> 32 & 0xFFFFFFFF


def uniform(device: str, first: int, length: int, limit: float, dtype: Any) -> Any:
    return (hashes(device, first, length).double() * (limit / 2**32)).to(dtype)


def check(result: Any) -> float:
    flat = torch.as_tensor(result).flatten().double()
    return float(flat @ (torch.arange(len(flat), device=flat.device) % 251 + 1).double())


def measure(device: str, work: Work) -> Timing:
    """Sampled as gridstride is. The check is of the first call's result."""

    def sample(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    first = check(work())
    calls = int(min(max(0.005 / sample(1), 1), 200))
    return {
        "microseconds": statistics.median(sample(calls) for _ in range(11)) * 1e6,
        "check": first,
    }


def sums(device: str, task: str, sizes: list[int]) -> dict[str, Work]:
    name, kind = task.rsplit("_", 1)
    shape, axis = (sizes[:2], sizes[2]) if len(sizes) == 3 else (sizes, 0)
    dtype = {"f32": torch.float32, "f16": torch.float16}[kind]
    x = uniform(device, 0, int(np.prod(shape)), min(1, 32768 / shape[axis]), dtype).reshape(shape)
    if name == "sum":
        return {"PyTorch": lambda: x.sum(axis), "NumPy": lambda: x.numpy().sum(axis)}
    if name == "cumsum_fresh":
        return {"PyTorch": lambda: x.cumsum(axis), "NumPy": lambda: x.numpy().cumsum(axis)}
    out = torch.zeros_like(x)
    return {
        "PyTorch": lambda: torch.cumsum(x, axis, out=out),
        "NumPy": lambda: np.cumsum(x.numpy(), axis, out=out.numpy()),
        "copy": lambda: out.copy_(x),
    }


def works(device: str, task: str, sizes: list[int]) -> dict[str, Work]:
    """What each library does for a task."""
    if task.startswith(("sum_", "cumsum_")):
        return sums(device, task, sizes)
    x = uniform(device, 0, int(np.prod(sizes[:2])), 1, torch.float32).reshape(sizes[:2])
    if task == "top_k":
        return {"PyTorch": lambda: torch.topk(x, sizes[2]).values}
    if task == "scatter_add":
        length, width, rows = sizes
        indices = uniform(device, length * width, length, rows, torch.int64)
        out = torch.zeros(rows, width, device=device)
        if device == "cpu":
            return {"PyTorch": lambda: out.index_add_(0, indices, x)}
        # On a GPU, `index_add_` adds atomically, in an order that differs between runs.
        return {"PyTorch": lambda: out.index_put_((indices,), x, accumulate=True)}
    if task == "argsort":
        return {
            "PyTorch": lambda: torch.argsort(x, stable=True),
            "NumPy": lambda: np.argsort(x.numpy(), kind="stable"),
        }
    out = torch.zeros_like(x)

    def sort_in_numpy() -> Any:
        np.copyto(out.numpy(), x.numpy())
        out.numpy().sort()
        return out

    return {"PyTorch": lambda: torch.sort(x).values, "NumPy": sort_in_numpy}


def time_peers(device: str, case: str) -> dict[str, Timing]:
    """The timing of each library that runs on the device, and for a scan that of a plain copy."""
    task, *sizes = case.split(":")
    found = works(device, task, [int(size) for size in sizes])
    runs = (name for name in found if name != "NumPy" or device == "cpu")
    return {name: measure(device, found[name]) for name in runs}


if __name__ == "__main__":
    print(json.dumps(time_peers(*sys.argv[1:])))
