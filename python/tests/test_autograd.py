"""The graph: leaves, nesting, writes in place, memory, and gradients of the user's own."""

import copy
import pickle
import threading
import weakref
from collections import Counter

import numpy as np
import pytest
from support import host, profile_of, run_script, same

import gridstride as gs


def leaf(values, dtype="float64", device=None):
    return gs.asarray(values, dtype=dtype, device=device).requires_grad_()


def test_the_gradient_of_a_number_has_no_axes(device):
    x = leaf(2.5, device=device)
    gs.sum(x * x).backward()
    same(x.grad, 5.0)


def test_the_gradient_of_a_half_norm_does_not_overflow(device):
    x = gs.asarray([300, 400], dtype=gs.float16, device=device)
    same(gs.grad(gs.linalg.vector_norm)(x), np.float16([0.6, 0.8]))


@pytest.mark.parametrize("scale", [0.0, 1e-200, 1.0, 1e200])
def test_the_gradient_of_a_norm_at_any_scale(scale):
    found = gs.grad(gs.linalg.vector_norm)(gs.asarray([3.0, -4.0]) * scale)
    same(found, np.array([0.6, -0.8]) * (scale > 0), ulps=4)


def test_many_half_terms_do_not_stall():
    w = leaf([1.0, 1.0], "float16")
    gs.sum(gs.stack([w * 1 for _ in range(3000)] + [w[::-1] for _ in range(3000)])).backward()
    same(w.grad, np.float16([6000, 6000]))


def test_kinks():
    x = gs.asarray([0.0, 0.0, -1.0])
    for function, expected in [
        (gs.max, [0.5, 0.5, 0]),
        (lambda x: gs.sum(abs(x)), [0, 0, -1]),
        (lambda x: gs.sum(gs.maximum(x, 0)), [0.5, 0.5, 0]),
        (lambda x: gs.sum(gs.nn.relu(x)), [0, 0, 0]),
        (lambda x: gs.std(x[:2]), [0, 0, 0]),
        (lambda x: gs.sum(x**0 + gs.floor(x)), [0, 0, 0]),
        (lambda x: gs.sum(gs.logaddexp(x, -gs.inf)), [1, 1, 1]),
    ]:
        same(gs.grad(function)(x), np.array(expected, float))


def test_gradients_add_up_in_leaves_with_their_dtype_and_device():
    x, y = leaf([1, 2], "float32", "sim"), leaf([3, 4])
    for _ in range(2):
        gs.sum(x.to_device("cpu") + y).backward()
    assert (x.grad.device, x.grad.dtype, y.grad.dtype) == ("sim", gs.float32, gs.float64)
    x.grad *= 5
    same(x.grad, np.float32([10, 10]))
    same(y.grad, [2.0, 2.0])
    x.grad = None
    assert x.grad is None and (y * 2).grad is None and y[::-1].grad is None
    with pytest.raises(ValueError, match="the gradient is float64 of shape"):
        y.grad = gs.zeros(3)


def test_a_gradient_shares_no_memory():
    x, y, seed = leaf([1, 2]), leaf([1, 2]), gs.ones(2)
    (x + y).backward(seed)
    x.grad += 1
    same(gs.stack([x.grad, y.grad, seed]), [[2.0, 2], [1, 1], [1, 1]])


def test_a_leaf_leaves_the_views_around_it_alone():
    whole = gs.zeros((2, 2))
    column = whole[:, 1]
    column.requires_grad = True
    gs.sum(column[::-1] * gs.asarray([1, 2]) + whole[0]).backward()
    assert not whole.requires_grad
    same(column.grad, [2.0, 1.0])
    column.requires_grad = False
    assert not (column * 2).requires_grad and (column.requires_grad_() * 2).requires_grad
    same(gs.grad(lambda x: gs.sum(x[0]))(gs.broadcast_to(gs.ones(1), (2, 1))), [[1.0], [0.0]])


def test_copies_of_a_leaf_are_leaves():
    x = leaf([1, 2])
    for other in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        gs.sum(other).backward()
        assert x.grad is None and other.grad is not None
    assert repr(x) == "Array([1., 2.], requires_grad=True)"


def test_mistakes_are_named():
    x = leaf([1, 2])
    for error, text, mistake in [
        (TypeError, "int64 has no gradient", lambda: gs.arange(2).requires_grad_()),
        (TypeError, "int64 has no gradient", lambda: gs.grad(gs.sin)(1)),
        (ValueError, "must be one number", lambda: x.backward()),
        (ValueError, "but its gradient has", lambda: x.backward(gs.ones(3))),
        (TypeError, "not a real float", lambda: gs.sum(x * 1j).backward()),
        (RuntimeError, "not computed from any", lambda: gs.sum(x.detach()).backward()),
        (RuntimeError, "update it under `no_grad`", lambda: x[:1].__iadd__(1)),
        (RuntimeError, "use `detach`", lambda: (x * 2).requires_grad_(False)),
        (ValueError, "read-only", lambda: gs.grad(lambda x: x.__iadd__(1))(1.0)),
        (TypeError, "argnums is 1", lambda: gs.grad(gs.sin, 1)(1.0)),
        (TypeError, "not float", lambda: gs.grad(float)(1.0)),
        (RuntimeError, "another library", lambda: gs.grad(lambda x: x * np.exp(x))(1.0)),
        (TypeError, "takes a number here", lambda: gs.nn.leaky_relu(x, x[0])),
        (TypeError, "takes a number here", lambda: gs.linspace(0, x[0], 3)),
        (TypeError, "a set has no gradient", lambda: gs.grad(sum)([1.0, set()])),
        (TypeError, "use `with`", lambda: gs.no_grad(lambda: (yield))),
        (ZeroDivisionError, "division", lambda: gs.grad(lambda x: 1 / 0)(1.0)),
    ]:
        with pytest.raises(error, match=text):
            mistake()
    assert gs.is_grad_enabled()
    same(x, [1.0, 2.0])


def test_no_grad_is_for_its_thread_and_its_block():
    x, seen = leaf([1, 2]), []
    with gs.no_grad():
        x -= 1
        view, other = x[0], threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        other.start()
        other.join()
        same(gs.grad(gs.square)(3.0), 6.0)
        assert not (x * 2).requires_grad
    assert seen == [True] and not view.requires_grad and (x * 2).requires_grad
    assert not gs.no_grad(gs.sin)(x).requires_grad
    assert gs.no_grad()(gs.enable_grad()(gs.sin))(x).requires_grad
    with pytest.raises(RuntimeError, match="taken under `no_grad`"):
        view *= 3


def test_nested_gradients_keep_apart():
    # The inner gradient is 1, whatever x is, and also where both arguments are one array.
    same(gs.grad(lambda x: x * gs.grad(lambda y: x + y)(x))(1.0), 1.0)
    same(gs.grad(lambda x: x * gs.grad(lambda y: x * y)(x))(3.0), 6.0)
    same(gs.grad(gs.grad(gs.grad(gs.sin)))(0.0), -1.0)
    w = leaf(3.0)
    slope = gs.grad(lambda x: w * x * x)(gs.asarray(2.0))
    assert w.grad is None
    slope.backward()
    same(w.grad, 4.0)
    assert not any(it.requires_grad for it in gs.value_and_grad(gs.sin)(1.0))


def test_a_recorded_pass_gives_second_derivatives():
    x = leaf(2.0)
    (x**3).backward(create_graph=True)
    first, x.grad = x.grad, None
    first.backward()
    same(gs.stack([first, x.grad]), [12.0, 12.0])


def test_trees_positions_and_more_results():
    def function(tree, scale, unused):
        return gs.sum(tree["a"][0] * tree["b"]) * scale, {"note": "text", "b": tree["b"] + 1}

    tree = {"a": [np.array([1.0, 2.0])], "b": gs.asarray([3.0, 4.0])}
    (of_tree, of_unused), aux = gs.grad(function, (0, -1), has_aux=True)(tree, 2, gs.ones(1))
    same(gs.concat([of_tree["a"][0], of_tree["b"], of_unused]), [6.0, 8, 2, 4, 0])
    assert aux["note"] == "text" and not aux["b"].requires_grad
    _, pull_back = gs.vjp(lambda x: {"sin": gs.sin(x), "exp": gs.exp(x)}, 0.0)
    same(pull_back({"exp": 2.0, "sin": 1.0})[0], 3.0)
    same(pull_back({"exp": 2.0, "sin": None})[0], 2.0)


@pytest.mark.parametrize(
    "function", [gs.sin, gs.fuse(lambda x: x * x), lambda x: x @ x, gs.checkpoint(gs.sin)]
)
def test_changing_what_was_saved_is_an_error(function, device):
    x = leaf([1, 2], device=device)
    inner = x * 1
    total = gs.sum(function(inner)) + gs.sum(x)
    inner.detach()[1:] += 1
    with pytest.raises(RuntimeError, match="changed in place"):
        total.backward()
    assert x.grad is None


def test_what_was_not_saved_may_change():
    x = leaf([1, 2])
    inner = x * 2
    total = gs.mean(inner) + gs.sum(gs.exp(inner * 0) + inner @ gs.ones((2, 1)))
    inner += 1
    total.backward()
    same(x.grad, [5.0, 5.0])


@pytest.mark.parametrize(
    "same_again",
    [
        lambda y: gs.vjp(lambda it: it[:], y)[0],
        gs.custom_function(lambda it: (it, None), lambda _, g: g),
    ],
)
def test_no_memory_has_two_histories(same_again):
    x = leaf([1, 2])
    y = x * 1
    other = same_again(y)
    y *= 2
    other[:1] = gs.checkpoint(lambda: x)()[1:].__imul__(3)
    (total := gs.sum(y + other)).backward()
    same(gs.sum(x * x.grad), host(total))


def test_a_custom_function_changes_and_captures_nothing_unseen():
    x = leaf([1, 2])
    for error, text, forward, backward in [
        (ValueError, "read-only", lambda it: (it.__imul__(2), None), None),
        (ValueError, "read-only", lambda it: (it, None), lambda _, g: g.__imul__(2)),
        (TypeError, "as a positional argument", lambda it: (it * x, None), None),
    ]:
        with pytest.raises(error, match=text):
            gs.custom_function(forward, backward)(x * 1).backward(gs.ones(2))


def test_a_pass_frees_a_custom_function():
    def backward(_, g):
        return g

    x, alive = leaf(1), weakref.ref(backward)
    y = gs.custom_function(lambda it: (it * 1, None), backward)(x)
    del backward
    y.backward()
    assert alive() is None


def test_a_pass_frees_what_it_has_used():
    values = np.ones(3)
    x, alive = leaf([1, 2, 3]), weakref.ref(values)
    total = gs.sum(x * gs.asarray(values))
    del values
    total.backward(retain_graph=True)
    assert alive() is not None
    total.backward()
    assert alive() is None
    with pytest.raises(RuntimeError, match="freed what `multiply` saved"):
        total.backward()
    same(x.grad, [2.0, 2.0, 2.0])


TRAINING = """
import resource
w = [gs.random.normal(size=(8, 8)).requires_grad_() for _ in range(2)]
x, peaks = gs.random.normal(size=(64, 8)), []
for step in range(3000):
    hidden = gs.zeros((64, 8))
    hidden[:] = gs.checkpoint(lambda x: gs.tanh(x @ w[0]))(x)
    hidden *= hidden
    loss = gs.nn.cross_entropy(gs.nn.layer_norm(hidden, 8) @ w[1], [0] * 64)
    if step % 2:
        loss.backward(create_graph=step % 4 == 1)
    w[0].grad = w[1].grad = None
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
print(peaks[-1] - peaks[300])
"""


def test_graphs_do_not_leak():
    # One array of each step would be 10 MiB.
    assert int(run_script(TRAINING)) < 2000


def test_a_loop_over_rows_allocates_one_gradient(tmp_path):
    script = "x = gs.ones((50, 1000)).requires_grad_(); sum(gs.sum(it) for it in x).backward()"
    sizes = [str(it["args"]) for it in profile_of(script, tmp_path) if it["name"] == "allocate"]
    assert sum("400000" in it for it in sizes) == 2


def test_the_gradient_of_a_fused_function_is_one_kernel(device, tmp_path):
    script = """
    x, bias = gs.ones((40, 8)).requires_grad_(), gs.ones(8).requires_grad_()
    y = gs.fuse(lambda x, bias: gs.nn.gelu(x + bias) * gs.tanh(x))(x, bias)
    y.backward(x.detach())
    y.device.synchronize()
    """
    events = profile_of(script, tmp_path, GRIDSTRIDE_DEVICE=str(device))
    kernels = Counter(it["name"] for it in events if it["cat"] == "kernel")
    assert kernels == {"copy": 2, "fused": 1, "gradient": 1}


def test_large_fused_functions_have_gradients():
    def deep(x):
        for _ in range(990):
            x = gs.sin(x)
        return x

    same(gs.grad(gs.fuse(deep))(0.5), host(gs.grad(deep)(0.5)), ulps=64)
    wide = gs.fuse(lambda xs: sum(it * it for it in xs))
    same(gs.stack(gs.grad(wide)([float(k) for k in range(38)])), 2.0 * np.arange(38))


def test_a_checkpoint_runs_again_and_reaches_what_it_captures():
    w, calls = leaf(2.0), []

    @gs.checkpoint
    def block(x, *, power):
        calls.append(None)
        return {"y": gs.sin(x * w) ** power, "place": gs.argmax(x)}

    gs.sum(block(gs.asarray([0.0, 1.0]), power=1)["y"]).backward()
    assert len(calls) == 2
    same(w.grad, np.cos(2.0), ulps=2)

    noisy = gs.checkpoint(lambda x: x * np.random.uniform())(w)
    shift = gs.zeros(())
    shifted = gs.checkpoint(lambda x: gs.sin(x + shift))(w)
    shift += 1
    scale = gs.ones(())
    scaled = gs.checkpoint(lambda x: (x - 2) * scale)(w)
    scale *= 10
    for result in (noisy, shifted, scaled):
        with pytest.raises(RuntimeError, match="would not do the same"):
            result.backward()


def test_a_custom_function_takes_trees_and_reports_its_mistakes():
    def scaled(pair, factor):
        return (pair[0] * factor, pair[1] * factor), factor

    function = gs.custom_function(scaled, lambda factor, g: ((g[0] * factor, None), None))
    grads = gs.grad(lambda pair: sum(function(pair, 3)))((1.0, 1.0))
    same(gs.stack(grads), [3.0, 0.0])
    for error, text, backward in [
        (TypeError, "sequence of 2", lambda _, g: (g,)),
        (
            ValueError,
            r"`scaled` gave a gradient of shape \(2,\)",
            lambda _, g: ((gs.ones(2), None), None),
        ),
        (KeyError, "mine", lambda _, g: {}["mine"]),
    ]:
        with pytest.raises(error, match=text):
            gs.grad(lambda x, it=backward: gs.custom_function(scaled, it)((x, x), 3)[0])(1.0)


@pytest.mark.parametrize(
    "function",
    [
        gs.custom_function(lambda x: (gs.sin(x), gs.cos(x)), lambda cos, g: g * cos),
        gs.custom_function(lambda x: (gs.sin(x), x), lambda x, g: g * np.cos(np.asarray(x))),
        gs.custom_function(lambda x: (np.sin(x), np.cos(x)), lambda cos, g: g * cos),
        gs.custom_function(lambda x: (gs.sin(x), lambda g: g * gs.cos(x)), lambda it, g: it(g)),
        lambda x: gs.ctc.loss(x * gs.asarray([[[1.0, 0.0]]]), [[1]])[0],
    ],
)
def test_a_second_derivative_that_would_be_wrong_is_an_error(function):
    assert 0.1 < abs(gs.grad(function)(1.0)) < 1
    with pytest.raises(RuntimeError, match="no second derivative"):
        gs.grad(gs.grad(function))(1.0)


def test_what_has_no_gradient_says_so():
    matrix = gs.sparse.csr_array(np.diag([1.0, 2, 3]) + 1)
    operator = type("Operator", (), {"shape": (3, 3), "matvec": lambda _, x: matrix @ x})()
    for text, function in [
        ("did not converge", lambda b: gs.sparse.solve(matrix, b, max_iter=1).x),
        ("with entries", lambda b: gs.sparse.solve(operator, b).x),
        ("completes a basis", lambda b: gs.linalg.svd(b[:, None]).U),
    ]:
        with pytest.raises(RuntimeError, match=text):
            gs.grad(lambda b, f=function: gs.sum(f(b)))(gs.asarray([1.0, 2, 4]))


def test_the_adjoint_of_a_system_with_boundary_rows():
    dense = 2 * np.eye(30) - np.eye(30, k=1) - np.eye(30, k=-1)
    dense[[0, -1]] = np.eye(30)[[0, -1]]
    b = leaf(np.r_[0, np.ones(28), 0])
    gs.sum(gs.sparse.solve(gs.sparse.csr_array(dense), b, rtol=1e-12).x).backward()
    np.testing.assert_allclose(host(b.grad), np.linalg.solve(dense.T, np.ones(30)), rtol=1e-9)


def test_threads_add_to_one_leaf():
    w = leaf([1.0] * 10_000)

    def work():
        for _ in range(100):
            gs.sum(w * 1).backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    same(w.grad, np.full(10_000, 400.0))
