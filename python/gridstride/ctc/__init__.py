"""Connectionist temporal classification: the loss, forced alignment and decoding.

`scores` have the axes that `layout` names (T frames, N items, C classes), or are one item's frames
and classes. With `from_logits=False` they are log-weights, which are taken as they are. `targets`
have a row for each item, or are all items' labels in one row. Lengths that are `None` are whole.
"""

from .._core import Vocabulary
from ._align import Alignment, Span, TimedText, TimedWord, Word, align, align_text
from ._decode import Decoder, Hypothesis, decode
from ._loss import loss, loss_and_grad

__all__ = [
    "Alignment",
    "Decoder",
    "Hypothesis",
    "Span",
    "TimedText",
    "TimedWord",
    "Vocabulary",
    "Word",
    "align",
    "align_text",
    "decode",
    "loss",
    "loss_and_grad",
]
