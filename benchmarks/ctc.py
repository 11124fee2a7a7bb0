"""Times the CTC loss and forced alignment beside PyTorch and torchaudio, in one process.

Usage: ctc.py DEVICE [loss|memory|align...]

The loss goes forward and backward from float32 logits, with lengths on the host, as PyTorch likes
them. The libraries take turns, and a time is the median of its samples.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import torchaudio

import gridstride as gs
from footprint import our_peak, ran_under_profile, their_peak
from tables import beside, figure, head, row
from turns import medians, seconds

SHAPE = "Frames, items, classes, labels"
SHAPES = [
    (150, 64, 28, 40),
    (150, 64, 5000, 20),
    (800, 32, 32, 200),
    (500, 32, 1024, 100),
    (4000, 8, 32, 1000),
]


class Idle(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, scores: Any) -> Any:
        ctx.shape = scores.shape
        return scores.new_empty(())

    @staticmethod
    def backward(ctx: Any, upstream: Any) -> Any:
        return upstream.new_empty(ctx.shape)


@dataclass
class Batch:
    logits: Any
    targets: Any
    lengths: tuple[Any, Any]

    @classmethod
    def of(cls, shape: tuple[int, int, int, int], device: str) -> "Batch":
        frames, items, classes, labels = shape
        torch.manual_seed(1)
        return cls(
            torch.randn(frames, items, classes, device=device, requires_grad=True),
            torch.randint(1, classes, (items, labels), device=device),
            tuple(torch.full((items,), it, dtype=torch.int32) for it in (frames, labels)),
        )

    def gradient(self, loss: Callable[..., Any], targets: Any = None) -> Any:
        targets = self.targets if targets is None else targets
        found = loss(self.logits.log_softmax(2), targets, *self.lengths, reduction="sum")
        return torch.autograd.grad(found, self.logits)[0]

    def fused(self) -> Any:
        arguments = (self.logits, self.targets, *self.lengths)
        found = gs.torch.ctc_loss(*arguments, reduction="sum", from_logits=True)
        return torch.autograd.grad(found, self.logits)[0]

    def autograd_alone(self) -> Any:
        """The floor of any loss inside PyTorch: two passes that compute nothing."""
        return torch.autograd.grad(Idle.apply(self.logits), self.logits)[0]

    def routes(self) -> dict[str, Callable[[], Any]]:
        arrays = [gs.from_dlpack(it.detach()) for it in (self.logits, self.targets, *self.lengths)]
        routes = {
            "ours": lambda: gs.ctc.loss_and_grad(*arrays, reduction="sum")[1],
            "from logits": self.fused,
            "drop-in": lambda: self.gradient(gs.torch.ctc_loss),
            "PyTorch": lambda: self.gradient(F.ctc_loss),
        }
        if self.logits.is_cuda:
            # These make PyTorch take cuDNN's loss, where that can do the shape.
            flat = self.targets.flatten().int().cpu()
            routes["cuDNN"] = lambda: self.gradient(F.ctc_loss, flat)
        return routes


def loss(device: str) -> None:
    """Autograd hands a GPU's backward pass to another thread, which can cost more than the pass."""
    loss_table("CTC loss", device)
    if device == "cuda":
        with torch.autograd.set_multithreading_enabled(False):
            loss_table("CTC loss without autograd's threads", device)


def loss_table(name: str, device: str) -> None:
    ways = ["`loss_and_grad`", "Drop-in from logits", "Drop-in after `log_softmax`"]
    figures = [title for way in ways for title in (way, "Speed-up")]
    head(name, device, [SHAPE], ["Peer", "Autograd alone", *figures, "Our error", "PyTorch's"])
    for shape in SHAPES if device == "cuda" else SHAPES[:3]:
        batch = Batch.of(shape, device)
        routes = batch.routes()
        wide = Batch(batch.logits.detach().double().requires_grad_(), batch.targets, batch.lengths)
        exact = wide.gradient(F.ctc_loss)
        found = {name: torch.from_dlpack(route()) for name, route in routes.items()}
        errors = {name: (it - exact).norm() / exact.norm() for name, it in found.items()}
        if not torch.equal(found["ours"], torch.from_dlpack(routes["ours"]())):
            raise AssertionError(f"{shape}: two runs differ")
        del wide, exact, found
        times = medians(device, routes | {"alone": batch.autograd_alone})
        peer = min(times["PyTorch"], times.get("cuDNN", times["PyTorch"])) * 1e3
        ours = ("ours", "from logits", "drop-in")
        cells = [cell for it in ours for cell in beside(times[it] * 1e3, peer)]
        cells += [f"{max(errors[it] for it in ours):.0e}", f"{errors['PyTorch']:.0e}"]
        row(str(shape)[1:-1], figure(peer), figure(times["alone"] * 1e3), *cells)


def memory(device: str) -> None:
    if ran_under_profile(device, "memory"):
        return
    gs.zeros(1)
    if device == "cuda":
        head("CTC memory", device, [SHAPE], ["Ours, MiB", "PyTorch's", "cuDNN's"])
        for shape in SHAPES:
            routes = Batch.of(shape, device).routes()
            theirs = (their_peak(routes[it]) for it in ("PyTorch", "cuDNN"))
            row(str(shape)[1:-1], *map(figure, (our_peak(routes["ours"]), *theirs)))
    work = partial(gs.torch.forced_align, *recording(180_000, 50_000, device))
    head("long alignment", device, ["Frames, labels"], ["Most memory, MiB", "Time, s"])
    row("180000, 50000", figure(our_peak(work)), figure(seconds(device, work, 1)))


def recording(frames: int, labels: int, device: str) -> tuple[Any, Any]:
    torch.manual_seed(1)
    log_probs = torch.randn(1, frames, 32, device=device).log_softmax(2)
    return log_probs, torch.randint(1, 32, (1, labels), device=device)


def align(device: str) -> None:
    head("alignment", device, ["Frames, labels"], ["torchaudio, ms", "Ours, ms", "Speed-up"])
    for frames, labels in [(1500, 400), (30000, 8000)]:
        inputs = recording(frames, labels, device)
        functions = {"ours": gs.torch.forced_align, "peer": torchaudio.functional.forced_align}
        routes = {name: partial(it, *inputs) for name, it in functions.items()}
        found, expected = (route()[1].double().sum() for route in routes.values())
        if not expected <= found + 1e-6 <= expected * (1 - 1e-4):
            raise AssertionError(f"the paths have the scores {found} and {expected}")
        ours, peer = medians(device, routes).values()
        row(f"{frames}, {labels}", figure(peer * 1e3), *beside(ours * 1e3, peer * 1e3))


if __name__ == "__main__":
    parts = {it.__name__: it for it in (loss, memory, align)}
    for name in sys.argv[2:] or parts:
        parts[name](sys.argv[1])
