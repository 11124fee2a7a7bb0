"""The norms over channels, embeddings, dropout, attention and recurrent networks."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from support import host, same

import gridstride as gs
from gridstride import nn

RNG = np.random.default_rng(1)


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_norms_keep_the_inputs_dtype_and_mind_a_large_mean(device, dtype):
    x, weight = (RNG.normal(size=(3, 4, 5)) + 300).astype(dtype), np.float32([1, 2, 3, 4])
    ours, own, mean, variance = (
        gs.asarray(it, device=device, copy=True) for it in (x, *[weight] * 3)
    )
    x = x.astype(float)
    expected = standardised(x, (0, 2)) * weight[:, None]
    same(nn.batch_norm(ours, mean, variance, own, training=True), expected.astype(dtype), 1, 2e-4)
    same(mean, np.float32(0.9 * weight + 0.1 * x.mean((0, 2))), ulps=2)
    same(variance, np.float32(0.9 * weight + 0.1 * x.var((0, 2), ddof=1)), ulps=20)
    expected = standardised(x.reshape(3, 2, 10), 2).reshape(x.shape) + weight[:, None]
    same(nn.group_norm(ours, 2, bias=own), expected.astype(dtype), 1, 2e-4)


def test_an_embedding_sums_the_gradients_of_a_row_but_for_the_padding(fast_device):
    table = gs.reshape(gs.arange(6, dtype=gs.float16, device=fast_device), (3, 2))
    same(nn.embedding([[2], [0]], table), np.float16([[[4, 5]], [[0, 1]]]))
    gradient = gs.grad(lambda it: gs.sum(nn.embedding([0, 2] * 4096, it, padding_idx=-1)))(table)
    same(gradient, np.float16([[4096, 4096], [0, 0], [0, 0]]))
    for index in (-1, 3):
        with pytest.raises(IndexError, match=r"embedding: an index is not among the 3 rows"):
            nn.embedding([index], table)


def test_dropout_is_unbiased_and_the_same_everywhere(device):
    def dropped(x):
        return nn.dropout(x, 0.2, generator=gs.random.default_rng(3))

    x = gs.ones((20, 100), dtype=gs.float16, device=device)
    y, pull_back = gs.vjp(dropped, x)
    assert set(np.unique(host(y))) == {0, 1.25} and abs(host(y).mean() - 1) < 0.04
    same(y, host(dropped(gs.ones(x.shape))).astype("e"))
    same(pull_back(x)[0], host(y))
    assert (host(nn.dropout(x)) != host(nn.dropout(x))).any()
    same(nn.dropout(x * np.inf, 1), np.zeros(x.shape, "e"))


def test_checkpoints_draw_the_same_again_and_move_statistics_once():
    def run(wrap):
        random, mean, variance = gs.random.default_rng(1), gs.zeros(2), gs.ones(2)
        inner = wrap(lambda x: nn.dropout(x * x, generator=random))

        def outer(x):
            x = nn.batch_norm(nn.dropout(x, generator=random), mean, variance, training=True)
            return nn.dropout(inner(x) * x, generator=random)

        gradient = gs.grad(lambda x: gs.sum(wrap(outer)(x)))(gs.reshape(gs.arange(60.0), (30, 2)))
        return gradient, mean, random.get_state()

    for found, expected in zip(run(gs.checkpoint), run(lambda it: it), strict=True):
        same(found, host(expected), atol=1e-12)


def test_attention_in_parts_with_masks(fast_device):
    q, k, v = (RNG.normal(size=(2, it, 3)).astype("f") for it in (2100, 4100, 4100))
    mask = RNG.random((2100, 4100)) < 0.5
    mask[2099] = False
    seen = np.tril(mask)
    with np.errstate(invalid="ignore"):
        expected = np.nan_to_num(softmax(np.where(seen, q @ k.mT / 3**0.5, -np.inf), -1)) @ v
    ours = [gs.asarray(it, device=fast_device) for it in (q, k, v, mask)]
    same(nn.scaled_dot_product_attention(*ours, is_causal=True), expected, atol=1e-5)


def test_the_scores_of_halves_do_not_overflow_and_no_keys_give_zeros(device):
    q, k, v = (
        gs.asarray(it, dtype=gs.float16, device=device)
        for it in ([[300]], [[300], [299]], [[1], [2]])
    )
    same(nn.scaled_dot_product_attention(q, k, v), np.float16([[1]]))
    same(nn.scaled_dot_product_attention(q, k[:0], v[:0]), np.float16([[0]]))


def one_item(name, x, weights):
    hidden = cell = np.zeros(weights[1].shape[1])
    for frame in x:
        own, carried = weights[0] @ frame + weights[2], weights[1] @ hidden + weights[3]
        if name == "lstm":
            kept, forgotten, new, shown = np.split(own + carried, 4)
            cell = expit(forgotten) * cell + expit(kept) * np.tanh(new)
            hidden = expit(shown) * np.tanh(cell)
        else:
            reset, update, _ = np.split(expit(own + carried), 3)
            new = np.tanh(np.split(own, 3)[2] + reset * np.split(carried, 3)[2])
            hidden = (1 - update) * new + update * hidden
        yield hidden


@pytest.mark.parametrize(("name", "rows"), [("lstm", 12), ("gru", 9)])
def test_padding_has_no_effect_on_a_recurrent_network(device, name, rows):
    lengths, x = [4, 0, 2], RNG.normal(size=(3, 4, 2))
    sets = [[RNG.normal(size=(rows, *it)) for it in [(2,), (3,), (), ()]] for _ in range(2)]
    expected = np.zeros((3, 4, 6))
    for item, length in enumerate(lengths):
        x[item, length:] = np.nan
        for frame, it in enumerate(one_item(name, x[item, :length], sets[0])):
            expected[item, frame, :3] = it
        for frame, it in enumerate(one_item(name, x[item, :length][::-1], sets[1])):
            expected[item, length - 1 - frame, 3:] = it
    options = {"bidirectional": True, "batch_first": True, "lengths": lengths}
    x, sets = (
        gs.asarray(x, device=device),
        [[gs.asarray(it, device=device) for it in own] for own in sets],
    )
    y, pull_back = gs.vjp(lambda sets: getattr(nn, name)(x, sets, **options)[0], sets)
    same(y, expected, atol=1e-13)
    assert all(np.isfinite(host(it)).all() for own in pull_back(gs.ones_like(y))[0] for it in own)
    assert getattr(nn, name)(x[:0], sets[:1])[0].shape == (0, 4, 3)


def test_dropout_is_only_between_recurrent_layers():
    x, weights = gs.ones((3, 1, 2)), [gs.ones((6, 2)), gs.ones((6, 2))]
    same(nn.gru(x, [weights], dropout=1)[0], host(nn.gru(x, [weights])[0]))
    same(nn.gru(x, [weights] * 2, dropout=1)[0], np.zeros((3, 1, 2)))


def test_one_item_needs_no_axis_for_the_items():
    x, state = gs.reshape(gs.arange(6.0), (3, 2)), gs.ones((1, 2))
    for network, rows, given in [(nn.gru, 6, state), (nn.lstm, 8, (state, state))]:
        weights = [[gs.ones((rows, 2)) / 9] * 2]
        batched = state[:, None] if network is nn.gru else (state[:, None],) * 2
        same(network(x, weights, given)[0], host(network(x[:, None], weights, batched)[0][:, 0]))


def test_what_does_not_fit_names_the_operator_and_both_shapes():
    x, ones, attend = gs.ones((5, 4, 3)), gs.ones, nn.scaled_dot_product_attention
    weights = [ones((8, 3)), ones((8, 2))]
    for call, message in [
        (lambda: nn.group_norm(x, 3), r"group_norm: .* \(5, 4, 3\) do not part into 3 groups"),
        (
            lambda: nn.group_norm(x, 2, ones(3)),
            r"group_norm: .* \(5, 4, 3\) .* weight of shape \(3,\)",
        ),
        (lambda: nn.batch_norm(x, ones(4), ones(5)), r"batch_norm: .* \(5, 4, 3\) .* \(5,\)"),
        (lambda: nn.batch_norm(x, None, None), "outside training it needs"),
        (lambda: nn.batch_norm(x[:1, :, 0], None, None, training=True), "has one value"),
        (lambda: nn.embedding([0], x), r"embedding: .* \(1,\) .* \(5, 4, 3\)"),
        (lambda: nn.dropout(x, 1.5, training=False), "dropout: the probability 1.5"),
        (lambda: attend(x, x.mT, x), r"attention: .* \(5, 4, 3\) .* \(5, 3, 4\)"),
        (lambda: attend(x, x, x[:, :2]), r"attention: .* \(5, 4, 3\) .* \(5, 2, 3\)"),
        (lambda: attend(x, x, x, x), r"attention: a mask of shape \(5, 4, 3\) .* \(5, 4, 4\)"),
        (lambda: attend(x, x[:2], x[:2], enable_gqa=True), r"\(5, 4, 3\) .* \(2, 4, 3\)"),
        (lambda: nn.gru(x, [weights]), r"gru: .* \(8, 2\), .* \(5, 4, 3\) .* need \(6, 2\)"),
        (lambda: nn.lstm(x, [weights] * 2), r"lstm: the input weight of set 1 .* need \(8, 2\)"),
        (lambda: nn.lstm(x, [weights], (x, x)), r"lstm: a state has .* need \(1, 4, 2\)"),
        (lambda: nn.lstm(x, [weights], bidirectional=True), "each layer needs 2"),
        (lambda: nn.lstm(x, [weights], lengths=[1, 2, 6, 1]), "item 2 has length 6"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="lstm: a set of weights is"):
        nn.lstm(x, weights)
