"""Libraries in Rust, and what a call from Python does."""

import copy
import doctest
import inspect
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import fragments, host, profile_of, run_script, same

import gridstride as gs
from libraries import ROOT, command, run, rust, rust_path


@pytest.fixture
def awkward():
    return rust("awkward")


@pytest.mark.parametrize("profile", ["debug", pytest.param("release", marks=pytest.mark.large)])
def test_a_new_library_works_as_the_manual_says(tmp_path, monkeypatch, profile):
    if not (ROOT / "crates").exists():
        pytest.skip("there is no checkout")
    monkeypatch.chdir(tmp_path)
    command("library", "new", "mine", "--gridstride-path", ROOT)
    if profile == "debug":
        # The same versions and options as the other libraries have, so that only it is built.
        target = rust_path("awkward").parents[1]
        shutil.copy(ROOT / "libraries/Cargo.lock", "mine")
        options = {"CARGO_TARGET_DIR": str(target), "CARGO_PROFILE_DEV_DEBUG": "false"}
        assert "1 passed" in run("cargo", "test", cwd="mine", env=os.environ | options)
        run("cargo", "build", cwd="mine", env=os.environ | options)
        os.makedirs("mine/target/release")
        shutil.copy(target / "debug/libmine.so", "mine/target/release")
    else:
        run("cargo", "build", "--release", cwd="mine")
        run("cargo", "clippy", "--all-targets", "--", "--deny", "warnings", cwd="mine")
    run("cargo", "fmt", "--check", cwd="mine")

    path, page = "mine/target/release/libmine.so", ROOT / "docs/libraries.md"
    assert command("library", "check", path)["passed"]
    results = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert results.attempted > 0 and results.failed == 0
    source = (tmp_path / "mine/src/lib.rs").read_text()
    assert source[source.index("use ") : source.index("\n#[cfg(test)]")] in page.read_text()
    for dtype in (gs.float16, gs.bfloat16, gs.float32, gs.float64):
        y = gs.load_library(path).scale(gs.ones(3, dtype=dtype))
        assert (y.dtype, y.tolist()) == (dtype, [2, 2, 2])
    if profile == "release":
        names = {"gs": gs, "torch": pytest.importorskip("torch"), "mine": gs.load_library(path)}
        exec(fragments("docs/libraries.md"), names)
        assert names["scale"](names["torch"].ones(1)).item() == 2


@pytest.mark.parametrize("name", ["awkward", "vision"])
def test_check_passes_and_compiles_for_a_gpu(name):
    options = ["--compile-for", "90"] * ("GRIDSTRIDE_NVRTC" in os.environ)
    report = command("library", "check", rust_path(name), *options, status=int(name == "awkward"))
    failed = {
        (it["operator"], it["detail"]) for it in report["findings"] if "fail" in it["verdict"]
    }
    unsaved = "mistake: it reads `x`, which its signature must declare as `saved`"
    assert failed == ({("mistake", f"in float32: {unsaved}")} if name == "awkward" else set())


def test_an_nvrtc_that_was_loaded_alone_finds_its_builtins(monkeypatch, tmp_path):
    if "GRIDSTRIDE_NVRTC" not in os.environ:
        pytest.skip("GRIDSTRIDE_NVRTC is not set")
    monkeypatch.setenv("LD_PRELOAD", os.environ["GRIDSTRIDE_NVRTC"])
    monkeypatch.delenv("GRIDSTRIDE_NVRTC")
    monkeypatch.setenv("GRIDSTRIDE_CACHE_DIR", str(tmp_path))
    command("library", "check", rust_path("vision"), "--device", "sim", "--compile-for", "90")
    assert any(tmp_path.iterdir())


def test_an_operator_looks_like_a_function(awkward):
    assert [it.__name__ for it in awkward] == ["positives", "dropout", "tally", "echo", "mistake"]
    assert awkward.dropout.__doc__ == "Zeros in place of some elements."
    assert str(inspect.signature(awkward.dropout)) == "(x, *, keep=0.5, seed=None)"
    assert str(inspect.signature(awkward.tally.fresh())) == "(x, total=None)"
    assert "lambda_=inf" in str(inspect.signature(awkward.echo))
    assert copy.deepcopy([awkward.echo]) == [awkward.echo]
    with pytest.raises(AttributeError, match=r"no operator 'other', only \['positives', "):
        _ = awkward.other


def test_attributes_of_each_type(awkward, device):
    x = gs.ones(700, device=device)
    same(awkward.echo(x), [700, 1, -2, np.inf, 233, 34, 3, 4, 0.5])
    given = {"flag": np.False_, "count": np.int8(5), "text": "", "sizes": [], "weights": (1, 2.5)}
    same(awkward.echo(x, lambda_=10**30, **given), [700, 0, 5, 1e30, 1, 2.5])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda it, x: it.echo(), TypeError, r"echo: the input `x` is required by echo\(x, \*, "),
        (lambda it, x: it.echo(x, x), TypeError, "echo: 2 inputs are too many for echo"),
        (lambda it, x: it.echo(x, x=x), TypeError, "the input `x` is given twice"),
        (lambda it, x: it.echo("x"), TypeError, "`x` is no array"),
        (lambda it, x: it.echo([1]), TypeError, "`x` is int64, but must be float16 or bfloat16"),
        (lambda it, x: it.echo(x, cuont=1), TypeError, "there is no `cuont` in echo"),
        (lambda it, x: it.echo(x, count=1.5), TypeError, "`count` has type int, .* float 1.5"),
        (lambda it, x: it.echo(x, count=True), TypeError, "`count` has type int"),
        (lambda it, x: it.echo(x, count=2**63), OverflowError, "`count` is 9223372036854775808"),
        (lambda it, x: it.echo(x, count=x), TypeError, "`count` cannot be"),
        (lambda it, x: it.echo(x, sizes=[1.5]), TypeError, r"`sizes` has type list\[int\]"),
        (lambda it, x: it.echo(x, sizes=[True]), TypeError, "`sizes` cannot be"),
        (lambda it, x: it.echo(x, text="a\0"), TypeError, "`text` has type str"),
        (lambda it, x: it.tally(x, np.float32([1, 2])), TypeError, "must have one dtype"),
        (lambda it, x: it.tally(x, x.to_device("sim")), ValueError, "on cpu and on sim"),
        (lambda it, x: it.tally(x, gs.broadcast_to(x[0], (2,))), ValueError, "read-only"),
        (lambda it, x: it.tally(x, (x + 0).requires_grad_()), RuntimeError, "requires a gradient"),
        (lambda it, x: gs.fuse(it.echo)(x), TypeError, "echo: cannot be fused"),
    ],
)
def test_wrong_arguments(awkward, call, error, message):
    with pytest.raises(error, match=message):
        call(awkward, gs.ones(2))


@pytest.mark.parametrize(
    ("kind", "error", "message"),
    [
        ("fails", ValueError, "mistake: it was asked to"),
        ("panics", RuntimeError, "mistake: panicked: it was asked to"),
        ("faults", RuntimeError, r"mistake: kernel `next` failed at .*lib.rs:\d+: index"),
        ("writes its input", RuntimeError, "`out` is only lent for reading"),
        ("takes twice", RuntimeError, "it takes `y` twice"),
        ("takes another dtype", TypeError, "`x` is float32, but it takes that as int32"),
        ("takes another name", RuntimeError, "its signature has no input `z`"),
        ("asks too much", MemoryError, "out of memory"),
        ("uses what it kept", RuntimeError, "was lent to one call"),
        ("reads what it kept", RuntimeError, "was lent to one call"),
        ("uses a thread", RuntimeError, "was lent to one call"),
    ],
)
def test_an_authors_mistake_is_an_error(awkward, device, kind, error, message):
    x = gs.ones(300 if device == "sim" else 300_000, dtype=gs.float32, device=device)
    awkward.mistake(x, kind="keeps")
    with pytest.raises(error, match=message):
        host(awkward.mistake(x, kind=kind))
    same(awkward.mistake(x), host(x))


def test_outputs_that_are_sized_at_run_time(awkward, device):
    values = np.random.default_rng(1).normal(size=900 if device == "sim" else 200_000)
    x = gs.asarray(values, device=device).requires_grad_()
    found, places = awkward.positives(x)
    same(places, np.flatnonzero(values > 0))
    assert found.requires_grad and not places.requires_grad
    gs.sum(found * found).backward()
    same(x.grad, 2 * np.maximum(values, 0))
    assert [it.shape for it in awkward.positives(-abs(x))] == [(0,), (0,)]


def test_seeds(awkward, device):
    x = gs.ones(200, device=device).requires_grad_()
    gs.random.seed(5)
    first, second = host(awkward.dropout(x).detach()), host(awkward.dropout(x).detach())
    assert 70 < first.sum() < 130 and (first != second).any()
    gs.random.seed(5)
    gs.sum(awkward.dropout(x, seed=None)).backward()
    same(x.grad, first)
    same(awkward.dropout(x.detach(), seed=3), host(awkward.dropout(gs.ones(200), seed=3)))


def test_mutated_inputs_may_have_gaps_or_overlap(awkward, device):
    x = gs.arange(6.0, device=device)
    same(awkward.tally(x[:3], x[::2]), [0.0, 1, 2])
    same(x, [0.0, 1, 3, 3, 6, 5])
    same(awkward.tally(x[:-1], total=x[1:]), [0.0, 2, 6, 6, 12])
    same(x, [0.0, 1, 4, 6, 9, 11])


def test_a_mutation_spoils_what_was_saved_and_a_second_derivative_is_refused(awkward):
    x, total = gs.ones(2).requires_grad_(), gs.ones(2)
    y = x * total
    awkward.tally(gs.ones(2), total)
    with pytest.raises(RuntimeError, match="changed in place"):
        gs.sum(y).backward()
    slope = gs.grad(lambda x: gs.sum(awkward.dropout(x * x, keep=1)))
    with pytest.raises(RuntimeError, match="`dropout` has no second derivative"):
        gs.grad(lambda x: gs.sum(slope(x)))(x)


def test_calls_that_share_a_state_take_turns(awkward, fast_device):
    x = gs.ones(5000, device=fast_device)
    with ThreadPoolExecutor(8) as pool:
        counts = pool.map(lambda _: float(awkward.tally(x)[-1]), range(400))
    assert sorted(counts) == list(range(1, 401))


def test_the_profile_has_the_operator_and_no_copy_of_a_contiguous_input(tmp_path, device):
    script = f"""
        op = gs.load_library({str(rust_path("awkward"))!r}).tally
        x = gs.zeros(1000, device="{device}")
        op(x[1:]), op(x[::2]), x.device.synchronize()
    """
    events = profile_of(script, tmp_path)
    assert [it["name"] for it in events if it["cat"] == "operator"] == ["tally"] * 2
    sizes = [it["args"]["bytes"] for it in events if it["name"] == "allocate"]
    assert sizes == [8000, 7992, 4000, 4000]


def test_scratch_that_is_dropped_is_freed_at_once(tmp_path, fast_device):
    script = f"""
        x = gs.zeros(1, dtype=gs.float32, device="{fast_device}")
        gs.load_library({str(rust_path("awkward"))!r}).mistake(x, kind="makes scratch")
    """
    events = [it for it in profile_of(script, tmp_path) if it["args"].get("bytes") == 1000]
    assert [it["name"] for it in events if it["cat"] == "memory"] == ["allocate", "free"] * 3


def test_a_library_starts_no_thread_and_survives_fork():
    script = f"""
        import os
        library, x = gs.load_library({str(rust_path("awkward"))!r}), gs.ones(1 << 18) / 3
        before = len(os.listdir("/proc/self/task"))
        total = float(library.echo(x)[0]), library.positives(x)[0].size
        assert len(os.listdir("/proc/self/task")) == before
        if os.fork() == 0:
            os._exit(float(library.echo(x)[0]) != total[0])
        assert os.wait()[1] == 0
        print(total)
    """
    assert run_script(script, GRIDSTRIDE_THREADS="1") == run_script(script, GRIDSTRIDE_THREADS="3")
