"""Times the call of a loaded operator beside a built-in one, and ROI align beside torchvision's.

Usage: libraries.py LIBMINE LIBVISION DEVICE [calls|roi_align...]

LIBMINE is what `gridstride library new` writes. Both sides have the same inputs, and their results
must agree. They take turns, and a time is the median of its samples.
"""

import sys
from functools import partial
from typing import Any

import torch
import torchvision

import gridstride as gs
import gridstride.torch
from tables import beside, extents, figure, head, row
from turns import medians

# The images, the scale, the regions in each image, the bins, the samples, and the name of the use.
REGIONS = [
    ((2, 256, 200, 304), 1 / 4, 512, 7, 2, "boxes"),
    ((2, 256, 100, 152), 1 / 8, 128, 14, 0, "masks"),
    ((1, 1024, 38, 50), 1 / 16, 300, 7, 0, "one level"),
    ((4, 3, 224, 224), 1, 16, 32, 0, "crops"),
]


def calls(device: str) -> None:
    scale, x = gs.load_library(sys.argv[1]).scale, gs.ones(4, dtype=gs.float32, device=device)
    assert scale(x, factor=3.0).tolist() == gs.multiply(x, 3.0).tolist()
    runs: dict[str, Any] = {
        "gs.multiply(x, 3.0)": lambda: gs.multiply(x, 3.0),
        "scale(x)": lambda: scale(x),
        "scale(x, factor=3.0)": lambda: scale(x, factor=3.0),
    }
    head("calls", device, ["Call from Python, on 4 elements"], ["µs"])
    for name, time in medians(device, runs).items():
        row(f"`{name}`", figure(time * 1e6))


def boxes(shape: tuple[int, ...], scale: float, count: int) -> Any:
    """Sides from a sixteenth to half of the image's, anywhere in it."""
    images, extent = shape[0], torch.tensor([shape[3], shape[2]]) / scale
    sides = extent * 2 ** (-1 - 3 * torch.rand(images * count, 2))
    corners = (extent - sides) * torch.rand_like(sides)
    return torch.cat(
        [torch.arange(images).repeat_interleave(count)[:, None], corners, corners + sides], 1
    )


def gradient(output: Any, x: Any, upstream: Any) -> Any:
    return torch.autograd.grad(output, x, upstream, retain_graph=True)[0]


def roi_align(device: str) -> None:
    ours = gs.torch.wrap(gs.load_library(sys.argv[2]).roi_align)
    sides = {"ours": ours, "theirs": torchvision.ops.roi_align}
    figures = ["Forward, ms", "Speed-up", "Backward, ms", "Speed-up"]
    head("ROI align", device, ["Use", "Features", "Regions"], figures)
    for shape, scale, count, bins, samples, use in REGIONS:
        torch.manual_seed(1)
        x, rois = (
            torch.randn(shape, device=device, requires_grad=True),
            boxes(shape, scale, count).to(device),
        )
        options = {"output_size": [bins, bins], "spatial_scale": scale, "sampling_ratio": samples}
        forward = {k: partial(it, x, rois, aligned=True, **options) for k, it in sides.items()}
        upstream = torch.randn_like(forward["ours"]())
        backward = {k: partial(gradient, it(), x, upstream) for k, it in forward.items()}
        cells = []
        for runs in (forward, backward):
            torch.testing.assert_close(runs["ours"](), runs["theirs"](), rtol=1e-3, atol=1e-3)
            cells += beside(*(it * 1e3 for it in medians(device, dict(runs)).values()))
        row(use, extents(shape), f"{len(rois)} of {bins}²", *cells)


if __name__ == "__main__":
    for case in sys.argv[4:] or ["calls", "roi_align"]:
        {"calls": calls, "roi_align": roi_align}[case](sys.argv[3])
