"""Each function of `gs.nn` and its gradients, against PyTorch's in double precision."""

import numpy as np
import pytest
from support import host

import gridstride as gs

torch = pytest.importorskip("torch")

RNG = np.random.default_rng(0)
X, Y = RNG.normal(0, 4, (2, 5, 6, 8))
# Each kink is met exactly.
X[0, 0] = [0, 1, -1, 3, -3, 6, 25, -25]
ROW, CLASSES, SHARES = RNG.normal(size=8), RNG.integers(0, 6, (5, 8)), RNG.random(X.shape)
WEIGHTS = RNG.random(6)

ACTIVATIONS = """relu relu6 leaky_relu hardtanh sigmoid logsigmoid hardsigmoid hardswish elu selu
    gelu silu softplus mish glu tanh"""
CALLS = [
    *((name, [X], {}) for name in ACTIVATIONS.split()),
    ("leaky_relu", [X], {"negative_slope": 0.3}),
    ("hardtanh", [X], {"min_val": -3, "max_val": 2}),
    ("elu", [X], {"alpha": 0.7}),
    ("gelu", [X], {"approximate": "tanh"}),
    ("softplus", [X], {"beta": 2, "threshold": 5}),
    ("glu", [X], {"axis": 1}),
    ("linear", [X, Y[0], WEIGHTS], {}),
    ("linear", [ROW, Y[0]], {}),
    *((name, [X], {"axis": axis}) for name in ("softmax", "log_softmax") for axis in (0, 1, -1)),
    ("layer_norm", [X, (6, 8), Y[0], Y[1]], {}),
    ("layer_norm", [X, (8,)], {"eps": 0.5}),
    ("rms_norm", [X, (8,), ROW], {}),
    ("rms_norm", [X, (6, 8)], {"eps": 0.5}),
    ("cross_entropy", [ROW, np.array(3)], {}),
]
for rank in (1, 2, 3):
    images = RNG.normal(size=(2, 4, 7, 6, 5)[: 2 + rank])
    weight, bias = RNG.normal(size=(4, 2, 3, 2, 2)[: 2 + rank]), RNG.normal(size=4)
    sliding = {"stride": (2, 1, 3)[:rank], "padding": (1, 0, 1)[:rank]}
    grouped = {"groups": 2, "dilation": (2, 3, 1)[:rank]}
    CALLS += [
        (f"conv{rank}d", [images, weight, bias], sliding | grouped),
        (f"conv{rank}d", [images[0], weight], {"padding": "same"} | grouped),
        (f"conv_transpose{rank}d", [images, weight, bias], sliding | grouped),
        (f"conv_transpose{rank}d", [images[0], weight], {"dilation": 3, "output_padding": 2}),
        (f"conv_transpose{rank}d", [images, weight], {"stride": 3, "output_padding": 1}),
    ]
    for rounds_up in (False, True):
        options = sliding | {"ceil_mode": rounds_up}
        CALLS += [
            (f"max_pool{rank}d", [images.round(), 2], options | {"dilation": 2}),
            (f"max_pool{rank}d", [images[0], 3], {"ceil_mode": rounds_up}),
            (f"avg_pool{rank}d", [images, 3], options),
            (f"avg_pool{rank}d", [images[0], 4], options | {"count_include_pad": False}),
        ]
QUERY, KEY, VALUE = (RNG.normal(size=(2, 4, *it)) for it in [(3, 5), (6, 5), (6, 2)])
SEEN = RNG.random((2, 1, 3, 6)) < 0.6
SEEN[0, 0, 1] = False
CALLS += [
    ("avg_pool2d", [X, 3], {"divisor_override": 5, "ceil_mode": True}),
    ("group_norm", [X, 3, WEIGHTS, Y[0, :, 0]], {}),
    ("group_norm", [X[..., 0], 1], {"eps": 0.5}),
    ("batch_norm", [X, None, None, WEIGHTS, Y[0, :, 0]], {"training": True}),
    ("batch_norm", [X], {"running_mean": Y[0, :, 0], "running_var": WEIGHTS, "eps": 0.5}),
    ("embedding", [CLASSES, X[0]], {"padding_idx": -2}),
    ("dropout", [X], {"training": False}),
    ("dropout", [X], {"p": 1.0}),
    *(
        ("scaled_dot_product_attention", [QUERY, *arguments], options)
        for arguments, options in [
            ([KEY, VALUE], {}),
            ([KEY, VALUE], {"is_causal": True, "scale": 0.7}),
            ([KEY, VALUE, SEEN], {}),
            ([KEY, VALUE, np.where(SEEN, X[0, :3, :6], -np.inf)], {}),
            ([KEY[:, :2], VALUE[:, :2]], {"enable_gqa": True}),
        ]
    ),
]
for reduction in ("none", "mean", "sum"):
    CALLS += [
        (name, arguments, options | {"reduction": reduction})
        for name, arguments, options in [
            ("cross_entropy", [X, CLASSES], {}),
            ("cross_entropy", [X, CLASSES], {"weight": WEIGHTS, "ignore_index": 2}),
            (
                "cross_entropy",
                [X, CLASSES],
                {"weight": WEIGHTS, "ignore_index": 2, "label_smoothing": 0.1},
            ),
            ("cross_entropy", [X, SHARES], {"weight": WEIGHTS, "label_smoothing": 0.1}),
            ("nll_loss", [X, CLASSES], {"weight": WEIGHTS, "ignore_index": 2}),
            (
                "binary_cross_entropy_with_logits",
                [X, SHARES],
                {"weight": ROW, "pos_weight": abs(ROW)},
            ),
            ("mse_loss", [X, Y], {}),
            ("l1_loss", [X, Y], {}),
            ("huber_loss", [X, Y], {"delta": 2.0}),
            ("smooth_l1_loss", [X, Y], {"beta": 2.0}),
        ]
    ]


def results(module, array, name, arguments, options):
    """The value, and the gradient of each positional argument that has floats."""
    arguments = [array(it) if isinstance(it, np.ndarray) else it for it in arguments]
    leaves = [it.requires_grad_() for it in arguments if "float" in str(getattr(it, "dtype", ""))]
    options = {key: array(it) if isinstance(it, np.ndarray) else it for key, it in options.items()}
    value = getattr(module, name)(*arguments, **options)
    value.backward(array(np.random.default_rng(1).normal(size=tuple(value.shape))))
    return [value.detach(), *(it.grad for it in leaves)]


@pytest.mark.parametrize(("name", "arguments", "options"), CALLS)
def test_values_and_gradients(name, arguments, options, device):
    ours = results(gs.nn, lambda it: gs.asarray(it, device=device), name, arguments, options)
    options = {"dim" if key == "axis" else key: it for key, it in options.items()}
    theirs = results(torch.nn.functional, torch.tensor, name, arguments, options)
    # PyTorch's gradient has its sixth in single precision.
    rtol = 1e-7 if name == "hardsigmoid" else 1e-11
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(
            host(found), expected.numpy(), rtol=rtol, atol=1e-13, strict=True
        )


def close(ours, theirs):
    for found, expected in zip(ours, theirs, strict=True):
        found, expected = host(found.detach()), expected.detach().numpy()
        np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-13, strict=True)


def test_the_indices_of_a_max_pool_and_the_running_statistics(device):
    x = np.where(X > 1, X.round(), -np.inf)
    options = {"kernel_size": 3, "stride": 2, "padding": 1, "return_indices": True}
    ours = gs.nn.max_pool2d(gs.asarray(x, device=device), **options)
    close(ours, torch.nn.functional.max_pool2d(torch.tensor(x), **options))
    ours = [gs.asarray(it, device=device, copy=True) for it in (X, ROW[:6], WEIGHTS)]
    theirs = [torch.tensor(it) for it in (X, ROW[:6], WEIGHTS)]
    gs.nn.batch_norm(*ours, training=True, momentum=0.3)
    torch.nn.functional.batch_norm(*theirs, training=True, momentum=0.3)
    close(ours, theirs)


@pytest.mark.parametrize("name", ["lstm", "gru"])
@pytest.mark.parametrize(
    ("layers", "bidirectional", "bias", "batch_first", "lengths"),
    [
        (1, False, False, False, None),
        (2, True, True, True, None),
        (2, True, True, False, [2, 4, 1]),
    ],
)
def test_recurrent_networks(device, name, layers, bidirectional, bias, batch_first, lengths):
    torch.manual_seed(1)
    options = {"bidirectional": bidirectional, "batch_first": batch_first}
    network = getattr(torch.nn, name.upper())(2, 3, layers, bias, **options).double()
    x = torch.randn((3, 4, 2) if batch_first else (4, 3, 2), dtype=torch.float64)
    states = torch.randn(1 + (name == "lstm"), len(network.all_weights), 3, 3, dtype=x.dtype)
    tensors = [x.requires_grad_(), states.requires_grad_(), *network.parameters()]
    arrays = [gs.asarray(it.detach().numpy(), device=device).requires_grad_() for it in tensors]

    def state(both):
        return (both[0], both[1]) if name == "lstm" else both[0]

    rnn = torch.nn.utils.rnn
    y, last = network(
        rnn.pack_padded_sequence(x, lengths, enforce_sorted=False) if lengths else x, state(states)
    )
    theirs = [
        rnn.pad_packed_sequence(y)[0] if lengths else y,
        *(last if name == "lstm" else [last]),
    ]
    each = 4 if bias else 2
    sets = [arrays[k : k + each] for k in range(2, len(arrays), each)]
    y, last = getattr(gs.nn, name)(arrays[0], sets, state(arrays[1]), lengths=lengths, **options)
    ours = [y, *(last if name == "lstm" else [last])]
    close(ours, theirs)
    sum(gs.sum(gs.sin(it + k)) for k, it in enumerate(ours)).backward()
    sum((it + k).sin().sum() for k, it in enumerate(theirs)).backward()
    close([it.grad for it in arrays], [it.grad for it in tensors])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"weight_decay": 0.1}),
        ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.8, "nesterov": True}),
        ("AdamW", {}),
        ("AdamW", {"betas": (0.5, 0.7), "eps": 0.01, "weight_decay": 0.3}),
    ],
)
def test_optimisers_with_groups_and_clipping(device, name, options):
    def run(library, array, clip):
        first, second = (array(it).requires_grad_() for it in (X[0], ROW))
        groups = [{"params": [first]}, {"params": [second], "lr": 0.2}]
        optimizer, norms = getattr(library.optim, name)(groups, lr=0.1, **options), []
        for step in range(4):
            optimizer.zero_grad()
            # The second has no gradient at first.
            library.sum(library.sin(first * second if step else first)).backward()
            norms.append(clip([first, second], 7.0))
            optimizer.step()
            optimizer.param_groups[0]["lr"] /= 2
        return [first, second, *norms]

    ours = run(gs, lambda it: gs.asarray(it, device=device, copy=True), gs.optim.clip_grad_norm_)
    close(ours, run(torch, torch.tensor, torch.nn.utils.clip_grad_norm_))


def test_every_function_is_compared():
    assert {it[0] for it in CALLS} | {"lstm", "gru"} == set(gs.nn.__all__)
