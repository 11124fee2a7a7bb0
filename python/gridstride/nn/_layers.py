"""Linear layers, the softmax, embeddings, dropout and attention."""

from .. import _core
from .._core import Array
from .._creation import asarray
from .._manipulation import repeat
from ..random import Generator
from ._arguments import beside, source


def linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    """`input @ weight.T + bias`."""
    return _core.linear(input, weight, bias)


def softmax(input: Array, axis: int = -1) -> Array:
    """`exp(input)`, divided by its sum along `axis`."""
    return _core.softmax(input, axis)


def log_softmax(input: Array, axis: int = -1) -> Array:
    """The logarithm of `softmax`, which stays finite where that vanishes."""
    return _core.log_softmax(input, axis)


def embedding(input: Array, weight: Array, padding_idx: int | None = None) -> Array:
    """The row of `weight` for each index. The row `padding_idx` gets no gradient."""
    weight = asarray(weight)
    if padding_idx is not None and weight.ndim and -weight.shape[0] <= padding_idx < 0:
        padding_idx += weight.shape[0]
    return _core.embedding(beside(weight, input), weight, padding_idx)


def dropout(
    input: Array, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> Array:
    """In `training`, zeros each element with probability `p`, and scales the others up."""
    return _core.dropout(input, p if training or not 0 <= p <= 1 else 0, source(generator))


def scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    generator: Generator | None = None,
) -> Array:
    """`softmax(query @ key.mT * scale) @ value`, by default with `1 / sqrt(features)`.

    A mask of bools says which keys count, and one of floats is added to the scores. A query that
    sees no key gives zeros. With `enable_gqa`, several heads of queries share each of the keys'.
    """
    if enable_gqa:
        key, value = (_for_each_head(asarray(query), asarray(it)) for it in (key, value))
    mask = beside(query, attn_mask)
    return _core.attention(query, key, value, mask, is_causal, scale, dropout_p, source(generator))


def _for_each_head(query: Array, shared: Array) -> Array:
    if min(query.ndim, shared.ndim) < 3 or query.shape[-3] % max(shared.shape[-3], 1):
        shapes = f"a query of shape {query.shape} does not fit keys or values of {shared.shape}"
        raise ValueError(f"attention: {shapes}: their heads, which are axis -3, do not divide its")
    return repeat(shared, query.shape[-3] // max(shared.shape[-3], 1), axis=-3)
