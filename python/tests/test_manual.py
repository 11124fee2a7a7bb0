import doctest

import pytest
from support import ROOT, fragments

import gridstride as gs

PAGES = ["python", "ctc", "sparse", "solver", "autograd", "nn", "training"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{it}.md" for it in PAGES)])
def test_the_examples_print_what_they_show(page):
    results = doctest.testfile(str(ROOT / page), module_relative=False, encoding="utf-8")
    assert results.attempted > 0 and results.failed == 0


def test_the_modules_own_examples():
    assert doctest.testmod(gs) == doctest.testmod(gs.sparse) == (0, 3)


def test_the_fragment_on_resuming(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    optimizer = gs.optim.SGD([gs.ones(2).requires_grad_()], lr=1)
    exec(fragments("docs/training.md"), names := {"gs": gs, "optimizer": optimizer, "step": 7})
    assert names["others"]["step"] == 7


@pytest.mark.parametrize("page", ["README.md", "docs/ctc.md"])
def test_the_fragment_that_patches(page):
    torch = pytest.importorskip("torch")
    before = torch.ctc_loss
    exec(fragments(page), {"gs": gs})
    patched = torch.ctc_loss
    gs.torch.unpatch()
    assert torch.ctc_loss is before is not patched
