"""Times the layers, the losses and a step of training beside PyTorch, in one process.

Usage: training.py DEVICE [rows|steps|memory...]

Both sides have the same inputs, and their results must agree. They take turns, and a time is the
median of its samples.
"""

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
    "cross_entropy": lambda nn, x, _, __, targets: nn.cross_entropy(x, targets),
}


def copies(tensors: list[Any]) -> list[Any]:
    return [gs.asarray(it.detach(), copy=True).requires_grad_(it.requires_grad) for it in tensors]


def check(name: str, found: gs.Array, expected: Any) -> None:
    gap = (torch.from_dlpack(found.detach()).float() - expected.float()).norm()
    if not gap <= 0.01 * expected.float().norm():
        raise AssertionError(f"{name}: the results differ")


def report(name: str, times: dict[str, float]) -> None:
    ours, theirs = times["ours"] * 1e6, times["PyTorch"] * 1e6
    print(f"| {name} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |", flush=True)


def both_ways(forward: Callable[..., Any], arrays: list[Any], gradient: Any) -> Any:
    for array in arrays:
        array.grad = None
    result = forward(*arrays)
    result.backward(gradient if result.ndim else None)
    return arrays[0].grad


def rows(device: str) -> None:
    count, dtype = (1 << 16, torch.float16) if device == "cuda" else (1 << 11, torch.float32)
    torch.manual_seed(1)
    x, gradient = torch.randn(2, count, 4096, dtype=dtype, device=device)
    weight, bias = torch.randn(2, 4096, dtype=dtype, device=device)
    tensors = [x, weight, bias, torch.randint(4096, (count,), device=device)]
    arrays, (our_gradient,) = copies(tensors), copies([gradient])
    print(f"| {count} × 4096, {dtype} | Ours, µs | PyTorch, µs | Speed-up |\n|---|--:|--:|--:|")
    for is_trained in (False, True):
        for leaf in tensors[:3] + arrays[:3]:
            leaf.requires_grad_(is_trained)
        for name, operator in OPERATORS.items():
            ours, theirs = partial(operator, gs.nn), partial(operator, F)
            runs = {"ours": partial(ours, *arrays), "PyTorch": partial(theirs, *tensors)}
            if is_trained:
                name += ", forward and backward"
                runs["ours"] = partial(both_ways, ours, arrays, our_gradient)
                runs["PyTorch"] = partial(both_ways, theirs, tensors, gradient)
            check(name, runs["ours"](), runs["PyTorch"]())
            report(name, medians(device, runs))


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
    print("| Items; widths | Ours, µs | PyTorch, µs | Speed-up |\n|---|--:|--:|--:|")
    for network in NETWORKS:
        report(title(*network), medians(device, trainers(device, *network)))


def memory(device: str) -> None:
    if ran_under_profile(device, "memory"):
        step, peaks = trainers(device, *NETWORKS[0])["ours"], []
        for count in (1, STEPS):
            for _ in range(count):
                step()
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(f"In {STEPS} steps the process grows by {peaks[-1] - peaks[0]} KiB.")
        return
    print("| Items; widths | Ours, MiB | PyTorch, MiB | Ratio |\n|---|--:|--:|--:|")
    for network in NETWORKS:
        runs = trainers(device, *network)
        ours, theirs = our_peak(runs["ours"]), their_peak(runs["PyTorch"], device)
        print(f"| {title(*network)} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    parts = {it.__name__: it for it in (rows, steps, memory)}
    for part in sys.argv[2:] or parts:
        parts[part](sys.argv[1])
