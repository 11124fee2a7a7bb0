"""Times the layers, the losses and a step of training beside PyTorch, in one process.

Usage: training.py DEVICE [rows|steps|memory...]

Both sides have the same inputs, and their results must agree. They take turns, and a time is the
median of its samples.
"""

import os
import resource
import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F

import gridstride as gs
from footprint import our_peak, ran_under_profile, their_peak
from tables import figure, head, ratio, row
from turns import medians

# The items of a batch, and the widths of the layers.
NETWORKS = [(32, [32, 64, 64, 10]), (64, [784, 128, 10]), (128, [784, 256, 128, 10])]
RATE = 0.01
STEPS = 10_000

# Each takes a module of layers, the rows, a weight, a bias and the targets.
OPERATORS: dict[str, Any] = {
    "softmax": lambda nn, x, *_: nn.softmax(x, -1),
    "log_softmax": lambda nn, x, *_: nn.log_softmax(x, -1),
    "layer_norm": lambda nn, x, weight, bias, _: nn.layer_norm(x, weight.shape, weight, bias),
    "rms_norm": lambda nn, x, weight, *_: nn.rms_norm(x, weight.shape, weight, 1e-5),
    # In float16, PyTorch cannot count the rows of a mean.
    "cross_entropy": lambda nn, x, _, __, targets: nn.cross_entropy(x, targets, reduction="none"),
}


def copies(tensors: list[Any]) -> list[Any]:
    return [gs.asarray(it.detach(), copy=True).requires_grad_(it.requires_grad) for it in tensors]


def check(name: str, found: gs.Array, expected: Any) -> None:
    gap = (torch.from_dlpack(found.detach()).float() - expected.float()).norm()
    if not gap <= 0.01 * expected.float().norm():
        raise AssertionError(f"{name}: the results differ")


def both_ways(forward: Callable[..., Any], arrays: list[Any], gradient: Any) -> Any:
    for array in arrays:
        array.grad = None
    result = forward(*arrays)
    result.backward(gradient if result.ndim == 2 else gradient[:, 0])
    return arrays[0].grad


def in_jax(name: str, tensors: list[Any]) -> Callable[[], Any]:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    def mean(x: Any) -> Any:
        return x.mean(-1, keepdims=True)

    def operator(x: Any, weight: Any, bias: Any, targets: Any) -> Any:
        wide = x.astype("float32")
        match name:
            case "layer_norm":
                wide = jax.nn.standardize(wide) * weight + bias
            case "rms_norm":
                wide = wide * jax.lax.rsqrt(mean(wide * wide) + 1e-5) * weight
            case "cross_entropy":
                picked = jax.numpy.take_along_axis(wide, targets[:, None], 1)[:, 0]
                wide = jax.nn.logsumexp(wide, 1) - picked
            case _:
                return getattr(jax.nn, name)(x)
        return wide.astype(x.dtype)

    return partial(jax.jit(operator), *map(jax.numpy.from_dlpack, tensors))


def rows(device: str) -> None:
    """On a GPU, the forward pass is also timed as `torch.compile` and JAX compile it."""
    count, dtype = (1 << 16, torch.float16) if device == "cuda" else (1 << 11, torch.float32)
    torch.manual_seed(1)
    x, gradient = torch.randn(2, count, 4096, dtype=dtype, device=device)
    weight, bias = torch.randn(2, 4096, dtype=dtype, device=device)
    tensors = [x, weight, bias, torch.randint(4096, (count,), device=device)]
    leaves = [it.detach().requires_grad_(it.is_floating_point()) for it in tensors]
    arrays, our_leaves, (our_gradient,) = copies(tensors), copies(leaves), copies([gradient])
    compilers = ["`torch.compile`", "JAX"] if device == "cuda" else []
    figures = ["Forward, ms", "PyTorch", *compilers, "Forward and backward, ms", "PyTorch"]
    head("layers", device, [f"{count} × 4096 of `{str(dtype).removeprefix('torch.')}`"], figures)
    for name, operator in OPERATORS.items():
        ours, theirs = partial(operator, gs.nn), partial(operator, F)
        forward: dict[str, Any] = {
            "ours": partial(ours, *arrays),
            "PyTorch": partial(theirs, *tensors),
        }
        if compilers:
            compiled = partial(torch.compile(operator, dynamic=False), F, *tensors)
            forward |= dict(zip(compilers, (compiled, in_jax(name, tensors)), strict=True))
        both = {
            "ours": partial(both_ways, ours, our_leaves, our_gradient),
            "PyTorch": partial(both_ways, theirs, leaves, gradient),
        }
        cells = []
        for runs in (forward, both):
            for peer in list(runs.values())[1:]:
                check(name, runs["ours"](), torch.from_dlpack(peer()))
            own, *others = medians(device, runs).values()
            cells += [figure(own * 1e3), *(ratio(it, own) for it in others)]
        row(f"`{name}`", *cells)


def loss(nn: Any, parameters: list[Any], x: Any, targets: Any) -> Any:
    for layer in range(0, len(parameters), 2):
        x = nn.linear(nn.relu(x) if layer else x, *parameters[layer : layer + 2])
    return nn.cross_entropy(x, targets)


def our_step(parameters: list[gs.Array], *batch: gs.Array) -> None:
    loss(gs.nn, parameters, *batch).backward()
    with gs.no_grad():
        for parameter in parameters:
            assert parameter.grad is not None
            parameter.grad *= RATE
            parameter -= parameter.grad
            parameter.grad = None


def their_step(parameters: list[Any], *batch: Any) -> None:
    """With the one call that `torch.optim.SGD` makes on a GPU, and without that's overhead."""
    loss(F, parameters, *batch).backward()
    with torch.no_grad():
        torch._foreach_add_(parameters, [it.grad for it in parameters], alpha=-RATE)
    for parameter in parameters:
        parameter.grad = None


def trainers(device: str, items: int, widths: list[int]) -> dict[str, Callable[[], None]]:
    torch.manual_seed(1)
    layers = [torch.nn.Linear(*pair, device=device) for pair in pairwise(widths)]
    theirs = [it for layer in layers for it in (layer.weight, layer.bias)]
    batch = [
        torch.randn(items, widths[0], device=device),
        torch.randint(widths[-1], (items,), device=device),
    ]
    ours = copies(theirs)
    runs: dict[str, Callable[[], None]] = {
        "ours": partial(our_step, ours, *copies(batch)),
        "PyTorch": partial(their_step, theirs, *batch),
    }
    for run in [*runs.values()] * 50:
        run()
    for found, expected in zip(ours, theirs, strict=True):
        check("training", found, expected.detach())
    return runs


def title(items: int, widths: list[int]) -> str:
    return f"{items}; {', '.join(map(str, widths))}"


def steps(device: str) -> None:
    head("training steps", device, ["Items; widths"], ["gridstride, µs", "PyTorch, µs", "Speed-up"])
    for network in NETWORKS:
        ours, theirs = medians(device, trainers(device, *network)).values()
        row(title(*network), figure(ours * 1e6), figure(theirs * 1e6), ratio(theirs, ours))


def memory(device: str) -> None:
    if ran_under_profile(device, "memory"):
        step, sizes = trainers(device, *NETWORKS[0])["ours"], []
        for count in (1, STEPS):
            for _ in range(count):
                step()
            sizes.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        head("training growth", device, [], ["Steps of the first", "The process grows by, KiB"])
        return row(STEPS, sizes[-1] - sizes[0])
    head("training memory", device, ["Items; widths"], ["Most memory, MiB", "PyTorch's"])
    for network in NETWORKS:
        runs = trainers(device, *network)
        peaks = [our_peak(runs["ours"]), their_peak(runs["PyTorch"], device)]
        row(title(*network), *map(figure, peaks))


if __name__ == "__main__":
    parts = {it.__name__: it for it in (rows, steps, memory)}
    for part in sys.argv[2:] or parts:
        parts[part](sys.argv[1])
