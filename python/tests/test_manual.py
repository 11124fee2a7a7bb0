import doctest
from pathlib import Path

import pytest

import gridstride as gs

ROOT = Path(__file__).parents[2]
PAGES = ["python", "ctc", "sparse", "solver", "autograd", "nn", "training"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{it}.md" for it in PAGES)])
def test_the_examples_print_what_they_show(page):
    results = doctest.testfile(str(ROOT / page), module_relative=False, encoding="utf-8")
    assert results.attempted > 0 and results.failed == 0


def test_the_modules_own_examples():
    assert doctest.testmod(gs) == doctest.testmod(gs.sparse) == (0, 3)
