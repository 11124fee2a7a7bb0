"""Greedy decoding and prefix beam search."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from .. import _core
from .._core import Vocabulary
from ._arguments import Layout, Values

Scorer: TypeAlias = Callable[[tuple[int, ...], int | None], float]
# Each key is a text, or a tuple of tokens.
HotWords: TypeAlias = Mapping[Any, float]


class Hypothesis(NamedTuple):
    """Labels, the frame in which each starts, and their log-probability plus any scorer's score.

    It has a `text` if there is a vocabulary.
    """

    tokens: list[int]
    frames: list[int]
    score: float
    text: str | None


class Decoder:
    """Decodes a batch whose frames come in chunks. It takes the options of `decode`."""

    def __init__(
        self,
        *,
        beam: int = 1,
        blank: int | None = None,
        from_logits: bool = True,
        layout: Layout = "TNC",
        vocabulary: Vocabulary | None = None,
        hot_words: HotWords | None = None,
        scorer: Scorer | None = None,
        cutoff: float = 15.0,
    ) -> None:
        if blank is None:
            blank = vocabulary.blank if vocabulary else 0
        self._format = (blank, from_logits, layout)
        self._beam, self._vocabulary = beam, vocabulary
        if hot_words and not isinstance(hot_words, Mapping):
            raise TypeError("ctc.decode: hot_words must map each to its boost, as in {'word': 5.0}")
        phrases = [(self._tokens(phrase), boost) for phrase, boost in dict(hot_words or {}).items()]
        delimiter = vocabulary.delimiter if vocabulary else None
        self._search = _core.Decoder(beam, cutoff, (phrases, delimiter), scorer)

    def _tokens(self, phrase: str | tuple[int, ...]) -> list[int]:
        if not isinstance(phrase, str):
            return list(phrase)
        if self._vocabulary is None:
            raise TypeError("ctc.decode: a hot word that is text needs a vocabulary")
        return self._vocabulary.encode(phrase)

    def feed(self, scores: Values, input_lengths: Values | None = None) -> None:
        """Goes through the next frames, of which each item has `input_lengths`."""
        self._search.feed((scores, input_lengths, *self._format))

    def hypotheses(self, nbest: int | None = None) -> list[list[Hypothesis]]:
        """What `decode` would give if the items ended here."""
        if nbest is not None and nbest > self._beam:
            raise ValueError(f"ctc.decode: nbest is {nbest}, but the beam is only {self._beam}")
        text = self._vocabulary.decode if self._vocabulary else lambda _: None
        items = self._search.hypotheses(self._beam if nbest is None else nbest)
        return [[Hypothesis(*found, text(found[0])) for found in item] for item in items]


def decode(
    scores: Values,
    input_lengths: Values | None = None,
    *,
    beam: int = 1,
    nbest: int | None = None,
    blank: int | None = None,
    from_logits: bool = True,
    layout: Layout = "TNC",
    vocabulary: Vocabulary | None = None,
    hot_words: HotWords | None = None,
    scorer: Scorer | None = None,
    cutoff: float = 15.0,
) -> list[list[Hypothesis]]:
    """For each item: its `nbest` hypotheses, or the whole `beam`. The best is first.

    With no scorer, a beam of 1 is greedy. The blank is the vocabulary's, or else 0.

    On the CPU, `hot_words` maps texts or tuples of tokens to what each occurrence adds to the
    score, and `scorer(prefix, token)` gives a language model's score for the next token, or with
    `None` for the end. It is called from other threads, and not for a class whose log-probability
    is more than `cutoff` below the frame's best.
    """
    decoder = Decoder(
        beam=beam,
        blank=blank,
        from_logits=from_logits,
        layout=layout,
        vocabulary=vocabulary,
        hot_words=hot_words,
        scorer=scorer,
        cutoff=cutoff,
    )
    decoder.feed(scores, input_lengths)
    return decoder.hypotheses(nbest)
