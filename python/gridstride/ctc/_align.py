"""Forced alignment."""

import math
import os
import warnings
from typing import NamedTuple

from .. import _core
from .._core import Vocabulary
from ._arguments import Layout, Values, padded


class Span(NamedTuple):
    """A label, its frames from `start` to before `end`, and its mean probability in them."""

    token: int
    start: int
    end: int
    score: float


class Word(NamedTuple):
    """The same for the labels between two delimiters."""

    tokens: list[int]
    start: int
    end: int
    score: float


class Alignment(NamedTuple):
    """The likeliest path of one item. If it has none, its score is -inf and `error` says why."""

    path: list[int]
    frame_scores: list[float]
    score: float
    spans: list[Span]
    words: list[Word]
    error: str | None = None


def align(
    scores: Values,
    targets: Values,
    input_lengths: Values | None = None,
    target_lengths: Values | None = None,
    *,
    blank: int = 0,
    from_logits: bool = True,
    layout: Layout = "TNC",
    wildcard: int | None = None,
    delimiter: int | None = None,
) -> list[Alignment]:
    """Aligns each item to its target.

    The label `wildcard`, which need not be a class, stands for any speech of one frame or more.
    There are `words` if a `delimiter` is given.
    """
    batch = (scores, input_lengths, blank, from_logits, layout)
    alignments = []
    for found in _core.ctc_align(batch, padded(targets, target_lengths), wildcard, delimiter):
        if isinstance(found, str):
            alignments.append(Alignment([], [], -math.inf, [], [], found))
        else:
            path, frame_scores, score, spans, words = found
            spans, words = list(map(Span._make, spans)), list(map(Word._make, words))
            alignments.append(Alignment(path, frame_scores, score, spans, words))
    return alignments


class TimedWord(NamedTuple):
    """A word as it was typed, its frames, its times in seconds, and its mean probability."""

    word: str
    start_frame: int
    end_frame: int
    start: float
    end: float
    score: float


class TimedText:
    """The `words` of a transcript with their times, and the log-probability `score` of the path."""

    words: tuple[TimedWord, ...]
    score: float

    def __init__(self, found: _core.TimedText) -> None:
        self._found = found
        self.score = found.score
        self.words = tuple(map(TimedWord._make, found.words))

    def __repr__(self) -> str:
        return f"TimedText(score={self.score}, words={self.words})"

    def save(self, path: str | os.PathLike[str], /) -> None:
        """Writes a .srt, .vtt, .ctm or .json file."""
        self._found.save(path)


def align_text(
    scores: Values,
    text: str,
    vocabulary: Vocabulary,
    *,
    frame_seconds: float = 0.02,
    from_logits: bool = True,
    layout: Layout = "TNC",
) -> TimedText:
    """Finds when each word of a transcript, as people type it, is spoken in one recording.

    The word `*` stands for speech that the text leaves out. A word that cannot be spelled matches
    any speech, with a warning.
    """
    batch = (scores, None, vocabulary.blank, from_logits, layout)
    found = _core.TimedText(batch, text, vocabulary, frame_seconds)
    for word, line in found.unspelled:
        problem = f"line {line}: the vocabulary cannot spell `{word}`, so it matches any speech"
        warnings.warn(problem, stacklevel=2)
    if found.likelier_blank is not None:
        problem = f"the model hardly ever picks the blank: it may be class {found.likelier_blank}"
        warnings.warn(problem, stacklevel=2)
    return TimedText(found)
