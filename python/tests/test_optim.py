"""Optimisers, mixed precision, and resuming. The tests with PyTorch have more of the rules."""

import numpy as np
import pytest
from support import host, same

import gridstride as gs
from gridstride import nn, optim


def leaf(values, device="cpu", dtype=gs.float32):
    return gs.asarray(values, dtype=dtype, device=device).requires_grad_()


def test_adamw_with_clipping_follows_its_formula_also_with_gaps(device):
    rng = np.random.default_rng(1)
    weight, mean, square = rng.normal(size=(3, 5)), 0, 0
    ours = gs.asarray(weight.T, device=device, copy=True).T
    optimizer = optim.AdamW({"w": ours}, lr=0.1, weight_decay=0.2, max_norm=3.5)
    for step in range(1, 6):
        gradient = rng.normal(size=weight.shape)
        assert optimizer.step({"w": gs.asarray(gradient, device=device)})
        same(optimizer.grad_norm, norm := np.linalg.norm(gradient), ulps=4)
        gradient = gradient * min(1, 3.5 / (norm + 1e-6))
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        size = np.sqrt(square / (1 - 0.999**step)) + 1e-8
        weight = weight * 0.98 - 0.1 * mean / (1 - 0.9**step) / size
        same(ours, weight, atol=1e-13)


@pytest.mark.parametrize("dtype", [gs.float16, gs.bfloat16])
@pytest.mark.parametrize(
    "make",
    [optim.SGD, lambda *it: optim.SGD(*it, momentum=0.5), optim.AdamW],
    ids=["plain", "momentum", "adamw"],
)
def test_a_master_weight_takes_the_steps_that_a_half_cannot(device, dtype, make):
    half, full = leaf([1, -2], device, dtype), leaf([1, -2], device)
    optimizer = make([half, full], 2**-13)
    for _ in range(40):
        optimizer.step([gs.ones_like(half), gs.ones_like(full)])
    assert float(half[0].detach()) < 1 and half.tolist() == gs.astype(full, dtype).tolist()
    with gs.no_grad():
        half[:] = 8
    optimizer.step([gs.ones_like(half), None])
    assert half.tolist() == [8, 8]


def test_the_loss_scale_saves_small_gradients_and_backs_off(device):
    weight = leaf([0.0], device, gs.float16)
    optimizer = optim.SGD([weight], lr=2**30, loss_scale=optim.LossScale(2**16, growth_interval=2))

    def step(slope):
        optimizer.zero_grad()
        optimizer.scale(gs.sum(gs.astype(weight, gs.float32) * slope)).backward()
        return optimizer.step(), optimizer.loss_scale, weight.tolist()[0]

    slopes = [2**-30, 1.0, 2**-30, np.nan, 2**-30, 2**-30]
    expected = [(1, 16, -1), (0, 15, -1), (1, 15, -2), (0, 14, -2), (1, 14, -3), (1, 15, -4)]
    assert [step(it) for it in slopes] == [(bool(a), 2**b, c) for a, b, c in expected]


def test_autocast_narrows_products_and_nothing_else(device):
    x, image = leaf(np.eye(2) / 3, device), leaf(np.ones((1, 1, 2)), device)
    rows = gs.concat([x, x, x])
    with optim.autocast(gs.bfloat16):
        narrow = [
            x @ x,
            gs.einsum("ij,jk", x, x),
            nn.linear(x, x, x[0]),
            nn.conv1d(image, image, image[0, 0, :1]),
            nn.conv_transpose1d(image, image),
            nn.scaled_dot_product_attention(x, x, x),
            nn.gru(image, [[rows, rows]])[0],
        ]
        wide = [x * x, gs.linalg.pinv(x), gs.linalg.matrix_power(x, 2), nn.mse_loss(*narrow[:2])]
        wide.append(nn.cross_entropy(narrow[0], [0, 1]))
        with optim.autocast(None):
            wide.append(exact := x @ x)
        assert (x @ gs.astype(x, gs.float64)).dtype == gs.float64
        gs.sum(exact).backward()
    assert {it.dtype for it in narrow} == {gs.bfloat16}
    assert {it.dtype for it in [*wide, x @ x]} == {gs.float32}
    same(x.grad, np.full((2, 2), 2 / 3, "f"))
    with pytest.raises(TypeError, match="float32 is not float16"), optim.autocast(gs.float32):
        pass


def test_a_checkpoint_is_computed_again_in_its_own_precision():
    x = leaf(np.eye(2) / 3)

    def cube(x):
        return x @ x @ x

    with optim.autocast(gs.float16):
        losses = [gs.sum(it(x)) for it in (cube, gs.checkpoint(cube))]
    losses[0].backward()
    expected, x.grad = host(x.grad), None
    losses[1].backward()
    same(x.grad, expected)


def training(device, dtype, make):
    random = gs.random.default_rng(1)
    shapes = {"conv": (4, 2, 3), "norm": (4,), "head": (3, 4)}
    model = {name: leaf(random.normal(size=it), device, dtype) for name, it in shapes.items()}
    running = [
        gs.zeros(4, dtype=gs.float32, device=device),
        gs.ones(4, dtype=gs.float32, device=device),
    ]
    optimizer = make(model, lr=0.05, max_norm=1, loss_scale=optim.LossScale(2**18, 3))

    def step():
        x = random.normal(size=(6, 2, 8), dtype=dtype, device=device)
        with optim.autocast(gs.float16):
            x = nn.batch_norm(nn.conv1d(x, model["conv"]), *running, model["norm"], training=True)
            x = nn.dropout(nn.max_pool1d(x, 6)[..., 0], 0.2, generator=random)
            loss = nn.cross_entropy(nn.linear(x, model["head"]), [0, 1, 2] * 2)
        optimizer.zero_grad()
        optimizer.scale(loss).backward()
        return optimizer.step(), loss.item()

    return optimizer, random, running, step


@pytest.mark.parametrize("dtype", [gs.float16, gs.float32])
@pytest.mark.parametrize(
    "make", [optim.AdamW, lambda it, **more: optim.SGD(it, momentum=0.9, **more)]
)
def test_a_resumed_run_goes_on_bit_for_bit(fast_device, tmp_path, dtype, make):
    path = tmp_path / "run.safetensors"
    optimizer, random, running, step = training(fast_device, dtype, make)
    assert {step()[0] for _ in range(11)} == {False, True}
    optimizer.save(path, {"random": random.get_state(), "mean": running[0]})
    expected = [step() for _ in range(9)], optimizer.state_dict(), running[0]
    assert gs.load(path)["conv"].dtype == dtype

    optimizer, random, running, step = training(fast_device, dtype, make)
    others = optimizer.load(path)
    random.set_state(others.pop("random"))
    running[0][...] = others.pop("mean").to_device(fast_device)
    assert not others and [step() for _ in range(9)] == expected[0]
    assert optimizer.state_dict().keys() == expected[1].keys()
    for name, array in optimizer.state_dict().items():
        same(array, host(expected[1][name]))
    same(running[0], host(expected[2]))


def test_a_state_is_a_snapshot_with_or_without_a_loss_scale():
    weight = leaf([1.0])
    scaled, plain = optim.AdamW([weight], loss_scale=optim.LossScale(4)), optim.AdamW([weight])
    state = scaled.state_dict()
    plain.step([gs.ones_like(weight)])
    scaled.load_state_dict(plain.state_dict())
    plain.load_state_dict(state)
    assert (weight.tolist(), scaled.loss_scale, plain.loss_scale) == ([1], 4, 1)


def test_a_schedule_keeps_the_ratios_of_groups_also_through_zero():
    first, second = leaf([0.0]), leaf([0.0])
    groups = [{"params": iter([first])}, {"params": {"b": second}.values(), "lr": 1, "name": "b"}]
    optimizer = optim.SGD(groups, lr=4)
    optimizer.lr = 0
    optimizer.lr = 8
    gs.sum(first + second).backward()
    optimizer.step()
    assert (first.tolist(), second.tolist()) == ([-8], [-2])


def test_a_huge_gradient_leaves_adamw_finite():
    optimizer = optim.AdamW([weight := leaf([1.0])], lr=0.1, weight_decay=0)
    for gradient in (1e20, 1):
        optimizer.step([np.float32([gradient])])
    assert weight.tolist() == pytest.approx([0.833], abs=1e-3)


def test_a_state_of_the_first_format_is_taken_up():
    weight = leaf([0.0], dtype=gs.float16)
    optimizer = optim.AdamW({"w": weight}, 1, (0.5, 0.5), 0, 0, loss_scale=optim.LossScale(1, 4))
    counts = {"format": 1, "loss_scale_streak": 3, "w/steps": 1}
    state = {name: np.uint64(it) for name, it in counts.items()} | {"loss_scale": np.float64(8)}
    state |= {
        f"w/{name}": np.float32([it]) for name, it in [("master", 5), ("mean", 2), ("square", 5)]
    }
    optimizer.load_state_dict(
        {f"optimizer/{k}": it for k, it in state.items()} | {"w": np.float16([5])}
    )
    optimizer.step({"w": gs.astype(optimizer.scale(gs.ones(1)), gs.float16)})
    assert (weight.tolist(), optimizer.loss_scale) == ([4], 16)


def test_a_state_that_does_not_fit_changes_nothing():
    theirs = optim.AdamW({"a": leaf([1.0]), "b": leaf([2.0, 3.0])})
    theirs.step({"a": np.float32([1]), "b": np.float32([1, 1])})
    state, first, second = theirs.state_dict(), leaf([7.0]), leaf([8.0, 9.0])
    for optimizer, change, message in [
        (optim.AdamW({"a": first, "b": leaf([8.0])}), {}, r"`b` has shape \(1,\) here, but \(2,\)"),
        (optim.AdamW({"a": first, "c": second}), {}, "the state has no `c`"),
        (optim.AdamW({"a": first}), {}, "`optimizer/b/mean`, which this optimizer has no place"),
        (optim.SGD({"a": first, "b": second}, momentum=0.9), {}, "from another method"),
        (optim.AdamW({"a": first, "b": second}), {"optimizer/format": np.uint64(2)}, "upgrade"),
    ]:
        with pytest.raises(ValueError, match=message):
            optimizer.load_state_dict(state | change)
    assert (first.tolist(), second.tolist()) == ([7], [8, 9])


def test_tied_and_frozen_parameters_and_mistakes():
    tied, frozen = leaf([1.0]), gs.ones(1)
    optimizer = optim.SGD({"a": tied, "layers": [{"b": tied}, frozen]}, lr=1)
    assert [it for it in optimizer.state_dict() if "/" not in it] == ["a", "layers.1"]
    square = gs.sum(tied * tied)
    square.backward(retain_graph=True)
    optimizer.step()
    optimizer.step({"a": np.float32([1]), "layers": [{"b": np.float32([2])}, None]})
    assert (tied.tolist(), frozen.tolist()) == ([-4], [1])
    for call, error, message in [
        (square.backward, RuntimeError, "changed in place"),
        (lambda: optim.SGD([]), ValueError, "there are no parameters"),
        (lambda: optim.SGD([np.ones(1)]), TypeError, "not in an object of type ndarray"),
        (lambda: optim.SGD([tied, object()]), TypeError, "not in an object of type object"),
        (lambda: optim.SGD([frozen]).step(), RuntimeError, "no parameter requires a gradient"),
        (lambda: optim.SGD([tied], loss_scale=8), TypeError, "not a LossScale"),
        (
            lambda: optim.SGD([tied], loss_scale=optim.LossScale()).step(),
            RuntimeError,
            "never scaled",
        ),
        (lambda: optim.SGD([gs.arange(2)]), TypeError, "`0` is int64"),
        (lambda: optim.SGD([tied * 2]), RuntimeError, "computed from a leaf"),
        (lambda: optim.SGD([{"params": [tied]}] * 2), ValueError, "are the same parameter"),
        (lambda: optim.SGD([{"params": [tied], "rate": 1}]), TypeError, "no options .'rate'"),
        (lambda: optim.SGD([tied], lr=-1), ValueError, "the learning rate is -1"),
        (lambda: optim.SGD([tied], nesterov=True), ValueError, "needs momentum"),
        (lambda: optim.AdamW([tied], betas=(0.9, 1)), ValueError, "a beta is 1"),
        (lambda: optim.AdamW([tied], max_norm=0), ValueError, "must be above 0"),
        (
            lambda: optim.SGD([tied]).step([gs.ones(2)]),
            ValueError,
            r"\(1,\), but its gradient has \(2,",
        ),
    ]:
        with pytest.raises(error, match=message):
            call()
