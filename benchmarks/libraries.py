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
from tables import beside, extents, figure, head, ratio, row
from training import copies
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


def our_gradient(output: gs.Array, x: gs.Array, upstream: gs.Array) -> Any:
    x.grad = None
    output.backward(upstream, retain_graph=True)
    return x.grad


def roi_align(device: str) -> None:
    """Ours runs on our arrays, and wrapped on PyTorch's. All three record their gradients."""
    ours = gs.load_library(sys.argv[2]).roi_align
    figures = ["Forward, ms", "Speed-up", "Wrapped", "Backward, ms", "Speed-up", "Wrapped"]
    head("ROI align", device, ["Use", "Features", "Regions"], figures)
    for shape, scale, count, bins, samples, use in REGIONS:
        torch.manual_seed(1)
        x, rois = torch.randn(shape, device=device), boxes(shape, scale, count).to(device)
        upstream = torch.randn(len(rois), shape[1], bins, bins, device=device)
        own_x, own_rois, own_upstream = copies([x.requires_grad_(), rois, upstream])
        options = {"output_size": [bins, bins], "spatial_scale": scale, "sampling_ratio": samples}
        forward = {
            name: partial(function, *inputs, aligned=True, **options)
            for name, function, inputs in [
                ("ours", ours, (own_x, own_rois)),
                ("wrapped", gs.torch.wrap(ours), (x, rois)),
                ("theirs", torchvision.ops.roi_align, (x, rois)),
            ]
        }
        backward = {k: partial(gradient, it(), x, upstream) for k, it in forward.items()}
        backward["ours"] = partial(our_gradient, forward["ours"](), own_x, own_upstream)
        cells = []
        for runs in (forward, backward):
            *found, expected = (torch.from_dlpack(it().detach()) for it in runs.values())
            torch.testing.assert_close(found, [expected] * 2, rtol=1e-3, atol=1e-3)
            own, wrapped, theirs = (it * 1e3 for it in medians(device, dict(runs)).values())
            cells += [*beside(own, theirs), ratio(theirs, wrapped)]
        row(use, extents(shape), f"{len(rois)} of {bins}²", *cells)


if __name__ == "__main__":
    for case in sys.argv[4:] or ["calls", "roi_align"]:
        {"calls": calls, "roi_align": roi_align}[case](sys.argv[3])
