"""Optimisers, gradient clipping and mixed precision.

Parameters are arrays within any nesting of tuples, lists, dictionaries and records. The keys that
lead to one, joined by dots, are its name in a saved state.
"""

import os
from collections.abc import Iterator, Mapping, ValuesView
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from . import _core
from ._core import Array
from ._creation import asarray, zeros_like
from ._trees import flatten, named, others
from ._typing import DTypeLike

__all__ = ["SGD", "AdamW", "LossScale", "Optimizer", "autocast", "clip_grad_norm_"]


@contextmanager
def autocast(dtype: DTypeLike | None) -> Iterator[None]:
    """A block or a function in which this thread's products take float32 as `dtype`.

    That is float16 or bfloat16, or `None` to turn it off. It holds for `matmul`, `tensordot` and
    `einsum`, and for linear, convolution, attention and recurrent layers. Losses give float32.
    """
    before = _core.set_autocast(dtype)
    try:
        yield
    finally:
        _core.set_autocast(before)


def _listed(tree: Any) -> Any:
    return list(tree) if isinstance(tree, Iterator | ValuesView) else tree


def _parameters(tree: Any) -> list[tuple[str, Array]]:
    """Each array once, under its first name. What might hide others is refused."""
    tree = _listed(tree)
    for other in others(tree, (Array,)):
        if not isinstance(other, int | float | str | None | _core.DType | _core.Device):
            kinds = "gridstride's arrays, in tuples, lists, dictionaries or dataclasses"
            given = f"an object of type {type(other).__name__}"
            raise TypeError(f"parameters must be {kinds}, and not in {given}")
    found: dict[int, tuple[str, Array]] = {}
    for name, array in named(tree):
        found.setdefault(id(array), (name, array))
    return list(found.values())


def clip_grad_norm_(parameters: Any, max_norm: float) -> Array:
    """Shrinks the gradients so that their norm together is at most `max_norm`. Returns what it was.

    An optimiser's own `max_norm` does the same within its step, and knows the loss scale.
    """
    norm = _core.clip_grad_norm([array for _, array in _parameters(parameters)], max_norm)
    return asarray(0.0) if norm is None else norm


@dataclass(frozen=True)
class LossScale:
    """What the loss is multiplied by, so that small gradients do not vanish in float16.

    A step whose gradients are not finite is skipped, and halves it. So many others double it.
    """

    initial: float = 65536.0
    growth_interval: int = 2000


def _is_groups(params: Any) -> bool:
    is_list = isinstance(params, list | tuple) and len(params) > 0
    return is_list and all(isinstance(it, dict) and "params" in it for it in params)


class Optimizer:
    """Updates parameters in place, each in one kernel. Half ones have a float32 master copy.

    `params` may also be a list of groups: dictionaries with `params`, and with options that replace
    the optimiser's. `param_groups` has them all, and each step reads their options anew. With
    `max_norm` a step clips the gradients. With a `loss_scale` it expects those of `scale(loss)`.
    """

    def __init__(
        self,
        params: Any,
        defaults: dict[str, Any],
        max_norm: float | None,
        loss_scale: LossScale | None,
    ) -> None:
        if not isinstance(loss_scale, LossScale | None):
            raise TypeError(f"loss_scale is {loss_scale!r}, and not a LossScale")
        params = _listed(params)
        groups = params if _is_groups(params) else [{"params": params}]
        groups = [it | {"params": _listed(it["params"])} for it in groups]
        self.param_groups: list[dict[str, Any]] = [defaults | it for it in groups]
        for group in self.param_groups:
            if unknown := group.keys() - defaults.keys() - {"params", "name"}:
                raise TypeError(f"{type(self).__name__}: a group has no options {sorted(unknown)}")
        parts = [_parameters(it["params"]) for it in self.param_groups]
        names = [name for part in parts for name, _ in part]
        if len(set(names)) < len(names):
            parts = [[(f"{k}.{name}", it) for name, it in part] for k, part in enumerate(parts)]
        self._arrays = [array for part in parts for _, array in part]
        if not self._arrays:
            raise ValueError(f"{type(self).__name__}: there are no parameters")
        self._tree = [it["params"] for it in groups] if _is_groups(params) else params
        self._ratios = [1.0] * len(groups)
        for group, part in zip(self.param_groups, parts, strict=True):
            group["params"] = tuple(array for _, array in part)
        scale = loss_scale and (loss_scale.initial, loss_scale.growth_interval)
        self._own = _core.optimizer(zip(parts, self.param_groups, strict=True), max_norm, scale)

    @property
    def lr(self) -> float:
        """The first group's learning rate. When it is set, the others keep their ratio to it."""
        return float(self.param_groups[0]["lr"])

    @lr.setter
    def lr(self, lr: float) -> None:
        if self.lr > 0:
            self._ratios = [group["lr"] / self.lr for group in self.param_groups]
        for group, ratio in zip(self.param_groups, self._ratios, strict=True):
            group["lr"] = lr * ratio

    @property
    def loss_scale(self) -> float:
        """What `scale` multiplies by."""
        return _core.loss_scale(self._own)

    @property
    def grad_norm(self) -> Array | None:
        """If it clips or scales: the norm of the last step's gradients, unscaled and unclipped."""
        return _core.grad_norm(self._own)

    def scale(self, loss: Array) -> Array:
        """The loss times the loss scale: what to differentiate."""
        return _core.scaled_loss(self._own, loss)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the parameters' gradients, or zeros them, so that the next pass starts anew."""
        for array in self._arrays:
            array.grad = None if set_to_none or array.grad is None else zeros_like(array)

    def step(self, grads: Any = None) -> bool:
        """Updates each parameter by its `grad`, or by these, nested as the parameters are.

        Returns `False` if the loss scale was too large, and nothing else has changed.
        """
        if grads is None:
            if not any(it.requires_grad for it in self._arrays):
                raise RuntimeError("step: no parameter requires a gradient, and none was given")
            return _core.step(self._own, self.param_groups, [it.grad for it in self._arrays])
        arrays, skeleton = flatten(self._tree)
        sums: dict[int, Any] = {}
        for array, grad in zip(arrays, skeleton.leaves_of(grads, "the gradients"), strict=True):
            # A parameter that is there twice gets both gradients.
            if grad is not None:
                sums[id(array)] = sums[id(array)] + grad if id(array) in sums else grad
        return _core.step(self._own, self.param_groups, [sums.get(id(it)) for it in self._arrays])

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters, and of all else that a step depends on but the options."""
        return dict(_core.optimizer_state(self._own))

    def load_state_dict(self, state: Mapping[str, Array]) -> dict[str, Array]:
        """Takes up such a state, and overwrites the parameters. Returns its other arrays.

        If it does not fit, nothing changes.
        """
        return dict(_core.restore_optimizer(self._own, state.items()))

    def save(self, path: str | os.PathLike[str], more: Mapping[str, Array] | None = None) -> None:
        """Writes the state as safetensors, with `more` such as `gs.random.get_state()`."""
        _core.save_optimizer(self._own, path, (more or {}).items())

    def load(self, path: str | os.PathLike[str]) -> dict[str, Array]:
        """As `load_state_dict`, from such a file. The others come back on the CPU."""
        return dict(_core.load_optimizer(self._own, path))


class SGD(Optimizer):
    """Stochastic gradient descent, with the rules of PyTorch's."""

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        max_norm: float | None = None,
        loss_scale: LossScale | None = None,
    ) -> None:
        options = {"lr": lr, "momentum": momentum, "dampening": dampening, "nesterov": nesterov}
        super().__init__(params, options | {"weight_decay": weight_decay}, max_norm, loss_scale)


class AdamW(Optimizer):
    """Adam with a decay of the weights that is apart from the gradient, as PyTorch's."""

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        *,
        max_norm: float | None = None,
        loss_scale: LossScale | None = None,
    ) -> None:
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, options, max_norm, loss_scale)
