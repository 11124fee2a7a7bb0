"""Loaded operators in PyTorch, and the vision library beside torchvision."""

import numpy as np
import pytest
from test_vision import BOXES, cases

import gridstride as gs
from libraries import frozen, rust

torch = pytest.importorskip("torch")
pytest.importorskip("gridstride.torch")
forward_ad = torch.autograd.forward_ad


def tensors(inputs, device):
    return [torch.tensor(it, device=str(device)) for it in inputs]


@pytest.mark.parametrize(("name", "inputs", "options"), list(cases())[1::3] + list(cases())[:1])
def test_opcheck_and_the_same_gradients(fast_device, name, inputs, options):
    operator = getattr(rust("vision"), name)
    wrapped, given = gs.torch.wrap(operator), tensors(inputs, fast_device)
    given[0].requires_grad_()
    torch.library.opcheck(wrapped, tuple(given), options)
    wrapped(*given, **options).square().sum().backward()
    expected = gs.grad(lambda x: gs.sum(operator(x, *inputs[1:], **options) ** 2))
    np.testing.assert_allclose(given[0].grad.cpu(), expected(gs.asarray(inputs[0])), atol=1e-10)


def test_opcheck_on_the_rarer_features(fast_device):
    awkward = rust("awkward")
    x = torch.randn(20, device=str(fast_device), requires_grad=True)
    torch.library.opcheck(gs.torch.wrap(awkward.positives), (x,))
    torch.library.opcheck(gs.torch.wrap(awkward.dropout), (x,), {"keep": 1})
    torch.library.opcheck(gs.torch.wrap(awkward.echo), (x,), {"sizes": [1], "text": "a"})
    # Its result changes with each call, so there is nothing to compare.
    checks = ("test_schema", "test_autograd_registration", "test_faketensor")
    torch.library.opcheck(gs.torch.wrap(awkward.tally), (x, x.detach() + 1), test_utils=checks)


def test_defaults_seeds_state_and_mutation(fast_device):
    awkward, x = rust("awkward"), torch.ones(200, device=str(fast_device), requires_grad=True)
    echo, dropout, tally = map(gs.torch.wrap, (awkward.echo, awkward.dropout, awkward.tally))
    assert gs.torch.wrap(awkward.echo) is echo
    assert echo(x).tolist() == [200, 1, -2, np.inf, 233, 34, 3, 4, 0.5]
    torch.manual_seed(1)
    first, second = dropout(x), dropout(x)
    torch.manual_seed(1)
    assert torch.equal(dropout(x), first) and not torch.equal(first, second)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)

    total = torch.zeros(400, device=x.device)[::2]
    product = x * total
    assert [tally(x, total)[0].item() for _ in range(2)] == [1, 2] and total.sum() == 400
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()
    with pytest.raises(RuntimeError, match="`total`, which so cannot require a gradient"):
        tally(x, x + 1)
    with pytest.raises(TypeError, match="`x` is int64"):
        echo(x.long())
    assert echo(x, sizes=7, weights=1.5).tolist()[-2:] == [7, 1.5]


def test_other_derivatives_are_errors_and_not_zeros():
    correlation, x = gs.torch.wrap(rust("vision").correlation), torch.ones(1, 1, 3, 3)
    with pytest.raises(RuntimeError, match="correlation has no second derivative"):
        torch.autograd.functional.hessian(lambda x: correlation(x, x).sum(), x)
    with pytest.raises(NotImplementedError, match="forward mode"):
        torch.func.jvp(lambda x: correlation(x, x), (x,), (x,))
    with pytest.raises(NotImplementedError, match="forward mode"), forward_ad.dual_level():
        correlation(x, forward_ad.make_dual(x, x))


def test_a_fault_reaches_a_caller_who_only_waits_in_pytorch(fast_device):
    align = gs.torch.wrap(rust("vision").roi_align)
    x, rois = (torch.ones(it, device=str(fast_device)) for it in [(1, 1, 2, 2), (1, 5)])
    with pytest.raises(RuntimeError, match="names an image that is not there"):
        align(x, rois, output_size=1).cpu()
        align(x, rois * 0, output_size=1)
    assert [align(x, rois * 0, output_size=1).item() for _ in range(2)] == [1, 1]


def test_a_fake_lets_one_compilation_serve_all_shapes():
    def fake(x, rois, *, output_size, **_):
        return x.new_empty(rois.shape[0], x.shape[1], *output_size)

    align, graphs = gs.torch.wrap(rust("vision").roi_align, fake=fake), []
    options = {"backend": lambda graph, _: graphs.append(graph) or graph, "dynamic": True}
    compiled = torch.compile(lambda *it: align(*it, output_size=[2, 2]), fullgraph=True, **options)
    for boxes in range(7, 20):
        assert compiled(torch.ones(1, 3, 4, 6), torch.zeros(boxes, 5)).shape == (boxes, 3, 2, 2)
    assert len(graphs) == 1


def test_compiled_without_a_break_and_libraries_of_one_name(tmp_path, fast_device):
    one, two = (gs.torch.wrap(gs.load_library(frozen(tmp_path, it)).bump) for it in (1, 2))
    compiled = torch.compile(lambda x: one(x * x) * two(x), backend="aot_eager", fullgraph=True)
    for size in (1, 5, 6):
        x = torch.full((size,), 3.0, device=str(fast_device), requires_grad=True)
        y = compiled(x)
        y.sum().backward()
        assert (y.tolist(), x.grad.tolist()) == ([50] * size, [40] * size)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_beside_torchvision(fast_device, dtype, scale):
    ops, vision = pytest.importorskip("torchvision.ops"), rust("vision")
    torch.manual_seed(1)
    x = torch.randn(2, 12, 6, 8, dtype=dtype, device=str(fast_device), requires_grad=True)
    rois = x.new_tensor(BOXES)

    def compare(name, rois, with_gradient=True, **options):
        options |= {"output_size": (2, 3), "spatial_scale": scale}
        found = gs.torch.wrap(getattr(vision, name))(x, rois, **options)
        expected, weights = getattr(ops, name)(x, rois, **options), torch.randn_like(found)
        torch.testing.assert_close(found, expected)
        if with_gradient:
            gradients = [torch.autograd.grad(it, x, weights)[0] for it in (found, expected)]
            torch.testing.assert_close(*gradients)

    for samples in (-1, 2):
        compare("roi_align", rois, sampling_ratio=samples, aligned=False)
        compare("roi_align", rois, sampling_ratio=samples, aligned=True)
    # torchvision's gradient reaches the last row and column, which its forward pass leaves out.
    compare("ps_roi_pool", rois, with_gradient=False)
    compare("ps_roi_pool", rois[:6])
