"""`gs.ctc`: what the Python layer adds to the routines, which have tests of their own."""

import itertools
import json
import math
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import run_script

import gridstride as gs

Q = np.log([[0.5, 0.3, 0.2], [0.2, 0.6, 0.2], [0.1, 0.2, 0.7]])
TWICE = np.stack([Q, Q], axis=1)
VOCABULARY = gs.ctc.Vocabulary(["<pad>", "|", "A", "B"])


def host(array):
    return np.asarray(array.to_device("cpu"))


def spoken(characters):
    return 20.0 * np.eye(4)[["_|AB".index(it) for it in characters]]


def test_the_loss_takes_lists_and_arrays_from_anywhere(device):
    scores = gs.asarray(TWICE, device=device)
    lengths = gs.asarray([2, 1], dtype=gs.int32, device=device)
    for targets, target_lengths in [
        ([[1, 1], [2]], None),
        ([np.array([1, 1]), np.array([2])], None),
        ([1, 1, 2], (2, 1)),
        (np.array([[1, 1], [2, -1]], dtype=np.int8), np.array([2, 1])),
        (gs.asarray([[1, 1], [2, 0]], device=device), lengths),
    ]:
        loss = gs.ctc.loss(scores, targets, [3, 1], target_lengths, from_logits=False)
        assert loss.device == device
        np.testing.assert_allclose(host(loss), [4.422848629, -math.log(0.2)])


def test_the_gradient_is_that_of_the_reduced_loss(fast_device):
    scores = np.random.default_rng(1).normal(size=(2, 5, 3))
    options = {"layout": "NTC", "reduction": "mean", "blank": 2}

    def loss(values):
        return float(gs.ctc.loss(gs.asarray(values, device=fast_device), [[0, 1], [1]], **options))

    steps = 1e-6 * np.eye(scores.size).reshape(-1, *scores.shape)
    expected = [(loss(scores + step) - loss(scores - step)) / 2e-6 for step in steps]
    found = gs.ctc.loss_and_grad(gs.asarray(scores, device=fast_device), [[0, 1], [1]], **options)
    np.testing.assert_allclose(host(found[1]).ravel(), expected, atol=1e-8)


@pytest.mark.parametrize("classes", [15, 16, 17, 28, 32, 47, 64, 65])
def test_each_class_counts_once_in_a_frame(classes):
    """Each item has one frame, and its greatest score in another class."""
    scores = np.random.default_rng(1).normal(size=(1, classes, classes)) + 4 * np.eye(classes)
    scores[0, 0, -1] = -np.inf
    softmax = np.exp(scores) / np.exp(scores).sum(axis=2, keepdims=True)
    for dtype, tolerance in [("float64", 1e-13), ("float32", 1e-5)]:
        loss, gradient = gs.ctc.loss_and_grad(scores.astype(dtype), [[1]] * classes)
        np.testing.assert_allclose(host(loss), -np.log(softmax[0, :, 1]), atol=tolerance)
        np.testing.assert_allclose(host(gradient), softmax - np.eye(classes)[1], atol=tolerance)


def test_bad_arguments_raise_the_usual_exceptions():
    with pytest.raises(ValueError, match="item 1: label 0 is -1"):
        gs.ctc.loss(TWICE, [[1], [-1]])
    with pytest.raises(ValueError, match="item 0: its input length is -3"):
        gs.ctc.loss(TWICE, [[1], [1]], [-3, 3])
    with pytest.raises(ValueError, match="not one of"):
        gs.ctc.loss(TWICE, [[1], [1]], reduction="average")
    with pytest.raises(TypeError, match="not integers"):
        gs.ctc.align(TWICE, [[1.5], [1]])


def test_alignments_have_spans_and_words_or_an_error(device):
    scores = gs.asarray(np.stack([spoken("_AAB|B_")] * 2), device=device)
    good, bad = gs.ctc.align(scores, [[2, 3, 1, 3], [2] * 5], layout="NTC", delimiter=1)
    assert good.path == [0, 2, 2, 3, 1, 3, 0] and good.error is None
    assert [it[:3] for it in good.spans] == [(2, 1, 3), (3, 3, 4), (1, 4, 5), (3, 5, 6)]
    assert [it[:3] for it in good.words] == [([2, 3], 1, 4), ([3], 5, 6)]
    assert bad.score == -math.inf and "item 1" in bad.error


def test_a_text_is_aligned_and_saved(tmp_path):
    with pytest.warns(UserWarning, match="line 2: .* `7`"):
        timed = gs.ctc.align_text(spoken("AB|BBA|A|"), "Ab,\n7 a", VOCABULARY, frame_seconds=0.5)
    assert [(it.word, it.start, it.end) for it in timed.words] == [
        ("Ab,", 0, 1),
        ("7", 1.5, 3),
        ("a", 3.5, 4),
    ]
    timed.save(tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text())["words"][0] == timed.words[0]._asdict()


def test_a_vocabulary_survives_pickling():
    copy = pickle.loads(pickle.dumps(gs.ctc.Vocabulary({" ": 1, "a": 0, "_": 2}, blank=2)))
    assert (copy.blank, copy.delimiter, copy.encode("A a")) == (2, 1, [0, 1, 0, 1])


def test_chunks_give_what_the_whole_gives(fast_device):
    scores = gs.asarray(np.random.default_rng(2).normal(size=(30, 2, 4)), device=fast_device)
    decoder = gs.ctc.Decoder(beam=5, vocabulary=VOCABULARY)
    for start in range(0, 30, 7):
        decoder.feed(scores[start : start + 7])
    whole = gs.ctc.decode(scores, beam=5, nbest=3, vocabulary=VOCABULARY)
    assert decoder.hypotheses(3) == whole and [len(it) for it in whole] == [3, 3]


def test_hot_words_and_scorers_change_the_winner():
    scores = spoken("A_A|")
    scores[2, 3] = 19.0

    def best(**options):
        return gs.ctc.decode(scores, beam=4, vocabulary=VOCABULARY, **options)[0][0].text

    def no_repeats(prefix, token):
        return -math.inf if prefix[-1:] == (token,) else 0.0

    assert best() == "AA"
    assert best(hot_words={"ab": 2.0}) == best(hot_words={(2, 3): 2.0}) == "AB"
    assert best(hot_words={"b": 2.0}) == "AA"
    assert best(scorer=no_repeats) == "AB"


def test_a_scorers_exception_comes_back():
    decoder = gs.ctc.Decoder(beam=2, scorer=lambda prefix, token: {}[token])
    with pytest.raises(KeyError):
        decoder.feed(TWICE)
    with pytest.raises(ValueError, match="failed in the middle"):
        decoder.hypotheses()


def test_a_scorer_cannot_use_its_own_decoder():
    decoder = gs.ctc.Decoder(beam=2, scorer=lambda prefix, token: len(decoder.hypotheses()))
    with pytest.raises(ValueError, match="in use"):
        decoder.feed(TWICE)


def test_a_beam_reads_real_speech(fast_device):
    if "GRIDSTRIDE_TEST_DATA" not in os.environ:
        pytest.skip("GRIDSTRIDE_TEST_DATA is not set")
    folder = Path(os.environ["GRIDSTRIDE_TEST_DATA"], "speech")
    vocabulary = gs.ctc.Vocabulary(folder / "vocab.json")
    clips = json.loads((folder / "reference.json").read_text())["clips"]
    for (name, clip), dtype in itertools.product(clips.items(), [gs.float32, gs.float16]):
        logits = gs.astype(gs.load(folder / f"{name}.logits.npy", device=fast_device), dtype)
        (found,) = gs.ctc.decode(logits, beam=32, vocabulary=vocabulary)
        assert found[0].text == clip["greedy_transcript"]
        assert found[0].score == pytest.approx(
            -float(gs.ctc.loss(logits, found[0].tokens)), abs=0.01
        )


def test_the_aligners_gpu_kernels_have_no_check_to_slow_their_barriers():
    script = """
        import os
        os.dup2(1, 2)
        gs.ctc.align(gs.zeros((60, 1, 5), device="sim"), [[1, 2]], [60], [2])
    """
    source = run_script(script, GRIDSTRIDE_PRINT="sweep,trace")
    assert source.count("__global__") == 2 and "goto fail" not in source
