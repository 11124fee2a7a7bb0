"""Recurrent networks."""

from collections.abc import Sequence
from typing import TypeAlias

from .. import _core
from .._core import Array
from .._creation import asarray
from ..random import Generator
from ._arguments import source

Weights: TypeAlias = Sequence[Sequence[Array]]


def lstm(
    input: Array,
    weights: Weights,
    state: tuple[Array, Array] | None = None,
    *,
    bidirectional: bool = False,
    batch_first: bool = False,
    lengths: Array | Sequence[int] | None = None,
    dropout: float = 0.0,
    generator: Generator | None = None,
) -> tuple[Array, tuple[Array, Array]]:
    """What `torch.nn.LSTM` gives: the output for each frame, and the last hidden and cell state.

    `input` is (frames, items, features), or one item. `weights` has `(w_ih, w_hh)` or
    `(w_ih, w_hh, b_ih, b_hh)` for each layer and direction, as that class's `all_weights`. Frames
    beyond an item's length have no effect, and give zeros. `dropout` is between the layers.
    """
    options = (bidirectional, batch_first), lengths, dropout, source(generator)
    if asarray(input).ndim != 2:
        return _core.lstm(input, weights, None if state is None else tuple(state), *options)
    item = None if state is None else (state[0][:, None], state[1][:, None])
    y, (hidden, cell) = _core.lstm(
        input[:, None], weights, item, (bidirectional, False), *options[1:]
    )
    return y[:, 0], (hidden[:, 0], cell[:, 0])


def gru(
    input: Array,
    weights: Weights,
    state: Array | None = None,
    *,
    bidirectional: bool = False,
    batch_first: bool = False,
    lengths: Array | Sequence[int] | None = None,
    dropout: float = 0.0,
    generator: Generator | None = None,
) -> tuple[Array, Array]:
    """As `lstm`, for `torch.nn.GRU`, which has only a hidden state."""
    options = (bidirectional, batch_first), lengths, dropout, source(generator)
    if asarray(input).ndim != 2:
        return _core.gru(input, weights, state, *options)
    item = None if state is None else state[:, None]
    y, hidden = _core.gru(input[:, None], weights, item, (bidirectional, False), *options[1:])
    return y[:, 0], hidden[:, 0]
