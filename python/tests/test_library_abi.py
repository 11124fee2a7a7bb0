"""Libraries in C: the header, loading, and what the host refuses."""

import ctypes
import gc
import os
import re

import numpy as np
import pytest
from support import host, same

import gridstride as gs
from libraries import ROOT, command, compiled, from_text, frozen

ONE_OPERATOR = """
static gs_status forward(const gs_call *call) { const gs_host *host = call->host; %s; }
static gs_status infer(const gs_call *call) { const gs_host *host = call->host; %s; }
static gs_argument inputs[] =
  {GS_ARGUMENT("x", 0, GS_F32), GS_ARGUMENT("z", GS_OPTIONAL, GS_I8)};
static gs_argument outputs[] = {GS_ARGUMENT("y", 0, 0)};
static gs_attribute attributes[] = {GS_INT_ATTRIBUTE("n", 1)};
static gs_operator operators[] = {{sizeof(gs_operator), "op", NULL, GS_ALL(inputs), GS_ALL(outputs),
                                   GS_ALL(attributes), NULL, forward}};
static gs_library library = {sizeof(gs_library), GS_ABI_VERSION, "text", NULL, GS_ALL(operators)};
const gs_library *gridstride_library(void) { %s; return &library; }
"""
COPY = """
size_t bytes = 4 * (size_t)gs_count(call->inputs[0]);
return host->upload(call, call->outputs[0]->data, call->inputs[0]->data, bytes)
"""
DECLARE_LATE = "int64_t n[] = {-1, 2}; return host->declare_output(call, 0, GS_F32, 2, n)"
LATE = "operators->infer = infer; outputs->flags = GS_SIZED_AT_RUN_TIME"


def one_operator(folder, forward=COPY, infer="return 0", change=""):
    return from_text(folder, ONE_OPERATOR % (forward, infer, change))


def test_a_library_of_the_first_version_works_in_full(tmp_path):
    first = gs.load_library(frozen(tmp_path))
    assert (first.__name__, first.__doc__) == ("first", "A library of version 1.")
    x, total = gs.asarray([3.0, 9, -1, 9, 2, 9]).requires_grad_(), gs.asarray([100.0])
    squares, report = first.squares(x[::2], total, weights=[1.5, 8], seed=11)
    same(squares, [9.0, 4])
    same(report, [1, 11, 1, -3, 4, 6, 8, 42, 1, 1])
    same(total, [105.0])
    gs.sum(squares * gs.asarray([1.0, 10])).backward()
    same(x.grad, [6.0, 0, 0, 0, 40, 0])
    named = {"bound": 9, "flag": False, "count": 2**40, "text": "é", "sizes": 3, "weights": 2}
    squares, report = first.squares(x=x, seed=2**64 - 1, **named)
    same(squares, np.zeros(0))
    same(report, [2, -1, 0, 2**40, 2, 3, 2, 42, 1, 1])


def test_the_first_version_on_each_device(tmp_path, device):
    bump, x = gs.load_library(frozen(tmp_path)).bump, gs.arange(1000.0, dtype=gs.float32)
    x = x.to_device(device)
    same(bump(x), np.arange(1, 1001, dtype="f"))
    same(gs.grad(lambda x: gs.sum(bump(x) * x))(x), np.arange(1, 2001, 2, dtype="f"))


def test_a_kernels_own_check_fails_the_next_wait(tmp_path, gpu):
    bump = gs.load_library(frozen(tmp_path)).bump
    with pytest.raises(RuntimeError, match="bump: an element is not a number"):
        host(bump(gs.asarray([1, np.nan], dtype=gs.float32, device=gpu)))
    same(bump(gs.ones(1, dtype=gs.float32, device=gpu)), np.float32([2]))


def test_libraries_with_the_same_symbols_stay_apart(tmp_path):
    a, b = frozen(tmp_path, 1), frozen(tmp_path, 2)
    loaded = [gs.load_library(it) for it in (a, a, b)]
    assert [float(it.bump(np.float32([5]))[0]) for it in loaded] == [6, 6, 7]


def test_a_library_that_was_built_again_loads_anew_and_the_old_one_works_on(tmp_path):
    path, bumps = tmp_path / "libsame.so", []
    for step in (1, 2, 3):
        os.replace(frozen(tmp_path, step), path)
        bumps.append(gs.load_library(path).bump)
    path.unlink()
    gc.collect()
    assert [float(bump(np.float32([5]))[0]) for bump in bumps] == [6, 7, 8]


def test_a_state_lasts_as_long_as_anything_refers_to_it(tmp_path):
    path = frozen(tmp_path)
    squares = gs.load_library(path).squares
    live = ctypes.c_int.in_dll(ctypes.CDLL(path), "live_states")
    x = gs.ones(1).requires_grad_()
    assert live.value == 0
    calls = [int(it(x, weights=1)[1][0]) for it in (squares, squares, squares.fresh())]
    assert (calls, live.value) == ([1, 2, 1], 1)
    y = squares(x, weights=1)[0]
    del squares
    assert live.value == 1
    gs.sum(y).backward()
    assert live.value == 0


def test_a_bare_name_is_a_file_here_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert gs.load_library(frozen(tmp_path).name).__name__ == "first"
    with pytest.raises(FileNotFoundError, match="cannot load libm.so.6: No such file"):
        gs.load_library("libm.so.6")


def test_files_that_are_no_library(tmp_path):
    whole, path = frozen(tmp_path).read_bytes(), tmp_path / "libbad.so"
    with pytest.raises(OSError, match="it is not a file"):
        gs.load_library(tmp_path)
    for content in (b"", b"some text\n" * 50):
        path.write_bytes(content)
        with pytest.raises(OSError, match="libbad.so: it is no shared library"):
            gs.load_library(path)
    for length in (10, 64, 1000, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(OSError, match="the file is cut short"):
            gs.load_library(path)
    with pytest.raises(OSError, match="does not export `gridstride_library`"):
        gs.load_library(from_text(tmp_path, "int other;"))
    with pytest.raises(OSError, match="undefined symbol: absent"):
        gs.load_library(one_operator(tmp_path, "int absent(void); return absent()"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("library.abi_version = 7", "needs ABI version 7, but this gridstride has version 1"),
        ("library.abi_version = 0", "`abi_version` is not set"),
        ("return NULL", "its `gridstride_library` failed"),
        ("library.size = 0", "its description has size 0"),
        ("library.operators = NULL", "operator 0 is null"),
        ("library.operator_count = -1", "operators, but the limit is"),
        ("operators->size = 0", "operator 0 has size 0"),
        ('operators->name = "a b"', 'the name "a b" is not a letter'),
        ("operators->name = NULL", 'the name "" is not a letter'),
        ('operators->doc = "\\xff"', "in `op`, .* is not UTF-8"),
        ("operators->cpu_forward = NULL", "in `op`, there is no forward function"),
        ("operators->input_count = 0", "the first input is missing"),
        ('attributes->name = "x"', "the name `x` is used twice"),
        ('attributes->name = "seed"; operators->flags = GS_RANDOM', "`seed` is used twice"),
        ("attributes->type = 99", "`n` has the unknown type 99"),
        ("outputs->flags = GS_MUTATED", "`y` has a flag that is unknown, or not for its side"),
        ("inputs->flags = GS_F32", "`x` has a flag that is unknown"),
        ("inputs->dtypes = 1 << 15", "`x` has an unknown dtype"),
        ("operators->flags = 1ull << 40", "there is an unknown flag"),
        ("outputs->flags = GS_SIZED_AT_RUN_TIME", "no `infer` declares it"),
    ],
)
def test_wrong_descriptions_are_refused(tmp_path, change, message):
    with pytest.raises(OSError, match=message):
        gs.load_library(one_operator(tmp_path, change=change))


@pytest.mark.parametrize(
    "change",
    [
        "operators->size = offsetof(gs_operator, cpu_backward); operators->flags = GS_RANDOM",
        """static struct { gs_argument known; char later[24]; } longer[2];
        for (int k = 0; k < 2; k++) {
          memset(&longer[k], 0xff, sizeof longer[k]);
          longer[k].known = inputs[k], longer[k].known.size = sizeof longer[k];
        }
        operators->inputs = &longer[0].known""",
    ],
    ids=["shorter", "longer"],
)
def test_a_struct_is_read_as_far_as_its_size(tmp_path, change):
    op = gs.load_library(one_operator(tmp_path, change=change)).op
    assert repr(op) == "<operator text.op(x, z=None, *, n: int = 1) -> y>"
    same(op(np.float32([4])), np.float32([4]))


@pytest.mark.parametrize(
    ("parts", "error", "message"),
    [
        ({"forward": 'return host->fail(call, GS_BAD_VALUE, "no")'}, ValueError, "op: no"),
        ({"forward": "host->fail(call, GS_BAD_DTYPE, NULL); return 0"}, TypeError, "op: "),
        ({"forward": "return 77"}, RuntimeError, "op: failed with status 77"),
        ({"forward": "void *p; return host->scratch(call, -1, 0, &p)"}, MemoryError, "cpu is out"),
        (
            {"forward": "return host->declare_output(call, 0, GS_F32, 0, NULL)"},
            RuntimeError,
            "only its `infer` can declare",
        ),
        (
            {"forward": "void *p; return host->allocate_output(call, 0, NULL, &p)"},
            RuntimeError,
            "`y` is not sized at run time",
        ),
        (
            {
                "forward": 'static gs_kernel k = {sizeof k, "k", "k"};'
                "return host->launch(call, &k, 1, 32, 0, NULL, 0)"
            },
            ValueError,
            "k: CUDA C cannot run on cpu",
        ),
        ({"forward": "return host->release(call, &host)"}, RuntimeError, "is not its scratch"),
        ({"change": "operators->infer = infer"}, RuntimeError, "does not declare `y`"),
        (
            {"infer": DECLARE_LATE, "change": "operators->infer = infer"},
            ValueError,
            r"`y` cannot have shape \(-1, 2\)",
        ),
        (
            {"infer": "return host->declare_output(call, 1, GS_F32, 0, NULL)", "change": LATE},
            RuntimeError,
            "it has no output 1",
        ),
        (
            {"infer": "return host->declare_output(call, 0, GS_FLOATS, 0, NULL)", "change": LATE},
            RuntimeError,
            "which is no dtype",
        ),
        (
            {"infer": "void *p; return host->scratch(call, 1, 0, &p)", "change": LATE},
            RuntimeError,
            "can only declare or fail",
        ),
        (
            {"forward": "return 0", "infer": DECLARE_LATE, "change": LATE},
            RuntimeError,
            "it does not allocate `y`",
        ),
        (
            {
                "forward": "void *p; int64_t n[] = {2, 3};"
                "return host->allocate_output(call, 0, n, &p)",
                "infer": DECLARE_LATE,
                "change": LATE,
            },
            RuntimeError,
            r"with shape \(-1, 2\), but allocates \(2, 3\)",
        ),
    ],
)
def test_an_operator_that_fails_or_misuses_its_host(tmp_path, parts, error, message):
    op = gs.load_library(one_operator(tmp_path, **parts)).op
    for _ in range(2):
        with pytest.raises(error, match=message):
            op(np.float32([1]))


def test_a_missing_gradient_or_device_is_an_error(tmp_path):
    op = gs.load_library(one_operator(tmp_path)).op
    y = op(x := gs.ones(1, dtype=gs.float32).requires_grad_())
    with pytest.raises(RuntimeError, match="`op` has no gradient on cpu"):
        gs.sum(y).backward()
    assert x.grad is None
    change = "operators->cuda_forward = forward, operators->cpu_forward = NULL"
    with pytest.raises(RuntimeError, match="op: does not run on cpu"):
        gs.load_library(one_operator(tmp_path, change=change)).op(np.float32([1]))


BACKWARD = """
static gs_status backward(const gs_call *call) {
  for (int64_t i = 0; i < gs_count(call->inputs[0]); i++)
    ((float *)call->input_gradients[0]->data)[i] %s ((float *)call->output_gradients[0]->data)[i];
  return GS_OK;
}
"""
EACH = """
float *x = call->inputs[0]->data, *y = call->outputs[0]->data;
int64_t n = gs_count(call->inputs[0]);
for (int64_t i = 0; i < n; i++) { %s; }
return %s
"""


@pytest.mark.parametrize(
    ("each", "status", "gradient", "change", "failed"),
    [
        ("y[i] = x[i]", "0", "=", "", []),
        ("y[i] = x[i]", "1", "=", "", ["runs"]),
        ("y[i] = x[i]; x[i] = 0", "0", "=", "", ["runs"]),
        ("y[i] = x[i]", "!call->inputs[1]", "=", "", ["runs"]),
        ("if (i != 7) y[i] = x[i]", "0", "=", "", ["written"]),
        ("y[i] = x[i]", "0", "+=", "", ["written"]),
        ("y[i] = x[i]", "0", "=", "inputs->flags = GS_STRIDED", ["strided"]),
        ("y[i] = x[i]", "n == 0", "=", "", ["empty"]),
        ("y[i] = x[i]", "0", "= 2 *", "", ["gradients"]),
        (
            "y[i] = x[i]",
            "0",
            "=",
            "operators->sim_forward = other, outputs->flags = GS_CONSTANT",
            ["agrees"],
        ),
    ],
)
def test_check_finds_each_planted_bug(tmp_path, each, status, gradient, change, failed):
    other = "static gs_status other(const gs_call *call) {%s;}" % (EACH % ("y[i] = -x[i]", 0))
    change = f"operators->cpu_backward = backward; {change}"
    text = BACKWARD % gradient + other + ONE_OPERATOR % (EACH % (each, status), "return 0", change)
    path = from_text(tmp_path, text)
    report = command("library", "check", path, "--device", "sim", status=int(bool(failed)))
    found = {it["test"] for it in report["findings"] if it["verdict"] == "failed"}
    # What is not written spoils other tests too.
    assert found - ({"empty", "gradients"} if failed == ["written"] else set()) == set(failed)


@pytest.mark.parametrize("compiler", ["gcc", "g++", "nvcc"])
def test_several_files_use_the_half_helpers_which_round_rightly(tmp_path, compiler, fast_device):
    if fast_device != "cpu" and compiler != "nvcc":
        pytest.skip("only nvcc builds for a GPU")
    sources = sorted((ROOT / "libraries/halves").glob("*.c"))
    halves = gs.load_library(compiled(tmp_path / "libhalves.so", *sources, compiler=compiler))
    every = np.arange(2**16, dtype=np.uint16)
    same(halves.widen(every.view(np.float16)), every.view(np.float16).astype("f"))

    # Each float that is halfway between two halves of either kind, and its neighbours.
    ends = np.uint32([0, 1, 0xFFF])
    x = (np.arange(2**20, dtype=np.uint32)[:, None] << 12 | ends).ravel().view(np.float32)
    half, brain = halves.narrow(gs.asarray(x, device=fast_device))
    with np.errstate(over="ignore", invalid="ignore"):
        same(half, x.astype(np.float16))
        is_number = ~np.isnan(x)
        assert (np.signbit(host(half)) == np.signbit(x))[is_number].all()
    expected = gs.astype(gs.astype(gs.asarray(x), gs.bfloat16), gs.float32)
    same(halves.widen(brain.to_device("cpu")), host(expected))


def test_no_struct_ends_in_padding_that_a_later_field_would_fall_into(tmp_path):
    header = (ROOT / "include/gridstride.h").read_text()
    ends = re.findall(r"struct (\w+) \{\n  size_t size;(.*?)\n\}", header, re.S)
    assert len(ends) == 7
    for name, body in ends:
        last = re.sub(r"/\*.*?\*/", "", body, flags=re.S).split(";")[-2]
        field = re.search(r"\(\*(\w+)\)|(\w+)$", last)
        field = field[1] or field[2]
        end = f"offsetof({name}, {field}) + sizeof((({name} *)0)->{field})"
        from_text(tmp_path, f'_Static_assert({end} == sizeof({name}), "padding");')


def test_a_kernel_includes_the_header_as_c_would(tmp_path):
    if "GRIDSTRIDE_NVRTC" not in os.environ:
        pytest.skip("GRIDSTRIDE_NVRTC is not set")
    source = r"// #include \"gridstride.h\"\n#include <gridstride.h>\nusing a = gs_f16;\nwrong k;"
    forward = f'static gs_kernel k = {{sizeof k, "k", "{source}"}}; return host->compile(call, &k)'
    path = one_operator(tmp_path, forward)
    report = command("library", "check", path, "--compile-for", "90", status=1)
    details = "".join(it["detail"] or "" for it in report["findings"] if it["device"] == "sim")
    assert set(re.findall(r"kernel.cu\((\d+)\): error", details)) == {"4"}


def test_dlpacks_own_struct_is_taken_if_it_is_there(tmp_path):
    (tmp_path / "dlpack.h").write_text(
        """#include <stdint.h>
        #define DLPACK_MAJOR_VERSION 1
        typedef struct { void *data; int32_t device[2], ndim;
          struct { uint8_t code, bits; uint16_t lanes; } dtype; int64_t *shape; } DLTensor;"""
    )
    (tmp_path / "a.c").write_text("DLTensor *same(gs_tensor *it) { return it; }\n")
    includes = ["-include", tmp_path / "dlpack.h", "-include", "gridstride.h"]
    assert compiled(tmp_path / "liba.so", *includes, tmp_path / "a.c").exists()


def test_the_manuals_library_in_c(tmp_path):
    (text,) = re.findall(r"```c\n(.*?)```", (ROOT / "docs/libraries/abi.md").read_text(), re.S)
    (tmp_path / "gridstride.h").write_text(command("library", "header")["header"])
    (tmp_path / "mine.c").write_text(text)
    path = compiled(tmp_path / "libmine.so", tmp_path / "mine.c")
    same(gs.load_library(path).scale(np.float32([1, 2]), factor=3), np.float32([3, 6]))
    assert command("library", "check", path)["passed"]
