"""Times convolutions, an optimiser's step and the speech model wav2vec2 beside eager PyTorch.

Usage: networks.py DEVICE [convolutions|models|memory...]

Both sides have the same inputs and random weights, and their results must agree. They take turns,
and a time is the median of its samples. PyTorch has its defaults, and so on a GPU convolves float32
as TF32, which we never do. It is also timed without that.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers

import gridstride as gs
from footprint import our_peak, ran_under_profile, their_peak
from tables import extents, figure, head, ratio, row
from training import check, copies
from turns import medians

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from wav2vec2 import SAMPLE_RATE, Model  # noqa: E402

# The shapes of one item and of the weight, and the options.
CONVOLUTIONS: list[tuple[str, tuple[int, ...], tuple[int, ...], dict[str, int]]] = [
    ("first layer, stride 2", (3, 224, 224), (64, 3, 7, 7), {"stride": 2, "padding": 3}),
    ("3 × 3", (64, 56, 56), (64, 64, 3, 3), {"padding": 1}),
    ("3 × 3, deep", (256, 14, 14), (256, 256, 3, 3), {"padding": 1}),
    ("1 × 1", (256, 56, 56), (64, 256, 1, 1), {}),
    ("depthwise", (144, 56, 56), (144, 1, 3, 3), {"padding": 1, "groups": 144}),
    ("speech, stride 2", (512, 3000), (512, 512, 3), {"stride": 2}),
    ("video", (32, 8, 28, 28), (64, 32, 3, 3, 3), {"padding": 1}),
]
SECONDS = 10


def without_tf32(run: Any) -> Any:
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return run()


def has_tf32(device: str, dtype: Any = torch.float32) -> bool:
    return device == "cuda" and dtype == torch.float32


def titles(work: str, has_tf32: bool) -> list[str]:
    return [f"{work}, ms", "Speed-up", *["Without TF32"] * has_tf32]


def compare(name: str, device: str, has_tf32: bool, ours: Any, theirs: Any) -> list[str]:
    """The cells under those titles."""
    check(name, ours(), theirs())
    runs = {"ours": ours, "theirs": theirs}
    runs |= {"exact": partial(without_tf32, theirs)} if has_tf32 else {}
    own, *others = medians(device, runs).values()
    return [figure(own * 1e3), *(ratio(it, own) for it in others)]


def both_ways(forward: Any, arrays: list[Any], gradient: Any) -> Any:
    for array in arrays:
        array.grad = None
    forward(*arrays).backward(gradient)
    return arrays[1].grad


def convolutions(device: str) -> None:
    items, dtypes = (
        (64, [torch.float32, torch.float16]) if device == "cuda" else (4, [torch.float32])
    )
    for dtype in dtypes:
        tf32, kind = has_tf32(device, dtype), str(dtype).removeprefix("torch.")
        labels = [f"{items} items of `{kind}`", "Item", "Weight"]
        figures = titles("Forward", tf32) + titles("Forward and backward", tf32)
        head(f"convolutions of {kind}", device, labels, figures)
        for name, item, weight, options in CONVOLUTIONS:
            tensors = [
                torch.randn(it, dtype=dtype, device=device) / 8 for it in ((items, *item), weight)
            ]
            ours, theirs = (
                partial(getattr(it, f"conv{len(item) - 1}d"), **options) for it in (gs.nn, F)
            )
            forward = partial(ours, *copies(tensors)), partial(theirs, *tensors)
            cells = compare(name, device, tf32, *forward)
            gradient = torch.randn_like(theirs(*tensors)) / 8
            arrays = copies([it.requires_grad_() for it in tensors])
            ours = partial(both_ways, ours, arrays, *copies([gradient]))
            cells += compare(
                name, device, tf32, ours, partial(both_ways, theirs, tensors, gradient)
            )
            row(name, extents(item), extents(weight), *cells)


def adamw(device: str) -> tuple[Any, Any]:
    """Both sides' steps."""
    tensors = [torch.randn(it, device=device).requires_grad_() for it in [(768, 768), (768,)] * 24]
    arrays = copies(tensors)
    for tensor, array in zip(tensors, arrays, strict=True):
        tensor.grad = torch.randn_like(tensor)
        (array.grad,) = copies([tensor.grad])

    def step(optimizer: Any, parameters: list[Any]) -> Any:
        optimizer.step()
        return parameters[0]

    ours = partial(step, gs.optim.AdamW(arrays), arrays)
    theirs = partial(step, torch.optim.AdamW(tensors, fused=True), tensors)
    return ours, theirs


def speech_model(device: str) -> tuple[Any, Any]:
    """Both sides' forward passes."""
    torch.manual_seed(1)
    theirs = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config()).eval().to(device)
    state = theirs.state_dict()
    ours = Model(
        theirs.config.to_dict(), dict(zip(state, copies(list(state.values())), strict=True))
    )
    samples = torch.randn(1, SECONDS * SAMPLE_RATE, device=device)
    return partial(ours, *copies([samples])), torch.inference_mode()(lambda: theirs(samples).logits)


def models(device: str) -> None:
    head("networks", device, ["Work"], titles("gridstride", has_tf32(device)))
    for name, sides in [
        ("A step of AdamW on 48 arrays, beside the fused one", adamw),
        (f"wav2vec2-base on {SECONDS} s of sound, beside `transformers`", speech_model),
    ]:
        row(name, *compare(name, device, has_tf32(device), *sides(device)))


def memory(device: str) -> None:
    if ran_under_profile(device, "memory"):
        return
    ours, theirs = speech_model(device)
    head("network memory", device, ["Beyond the weights"], ["Most memory, MiB", "PyTorch's"])
    row("wav2vec2-base", figure(our_peak(ours)), figure(their_peak(theirs, device)))


if __name__ == "__main__":
    cases = {it.__name__: it for it in (convolutions, models, memory)}
    for case in sys.argv[2:] or cases:
        cases[case](sys.argv[1])
