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


def test_every_function_is_compared():
    assert {it[0] for it in CALLS} == set(gs.nn.__all__)
