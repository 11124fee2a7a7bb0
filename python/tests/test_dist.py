"""Real MPI jobs of 1 to 4 processes."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

pytestmark = pytest.mark.skipif(
    not (shutil.which("mpiexec") and importlib.util.find_spec("mpi4py")),
    reason="there is no mpiexec, or no mpi4py",
)
# Open MPI wants leave to run as root, and more ranks than cores.
LEAVE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def start(ranks, *command, **options):
    command = ["mpiexec", "-n", str(ranks), *map(str, command)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | LEAVE, text=True, **pipes, **options)


def finish(job, seconds=600):
    """The status and the two outputs. A job that hangs is a failure."""
    try:
        outputs = job.communicate(timeout=seconds)
    finally:
        job.terminate()
    return job.returncode, *outputs


def run_body(ranks, *arguments):
    # `-m mpi4py` ends the job when one rank raises an exception.
    script = Path(__file__).with_name("ranks.py")
    status, _, errors = finish(start(ranks, sys.executable, "-m", "mpi4py", script, *arguments))
    assert status == 0, errors


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_collectives(ranks):
    run_body(ranks, "collectives", "cpu")


@pytest.mark.parametrize("ranks", [1, 3])
def test_solves(ranks):
    run_body(ranks, "solves", "cpu")


def test_training_is_that_of_one_process_on_the_whole_batch():
    run_body(2, "training", "cpu")


def test_bad_input_on_one_rank_is_the_error_of_all():
    run_body(3, "errors")


def test_jacobi_takes_weights_of_both_signs_as_in_one_process():
    run_body(2, "signed_weights")


@pytest.mark.large
@pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")
def test_a_set_up_that_runs_out_of_memory_on_one_rank_fails_on_all():
    run_body(2, "scarce_memory")


@pytest.mark.parametrize("body", ["collectives", "solves", "training"])
@pytest.mark.parametrize("ranks", [1, 2])
def test_one_gpu_by_nccl_alone_and_through_the_host_when_it_is_shared(gpu, ranks, body):
    run_body(ranks, body, "cuda")


def test_files_are_read_in_shares(tmp_path):
    a = sp.random_array((300, 200), density=0.05, rng=0, format="coo")
    paths = [tmp_path / name for name in ["csr.npz", "csc.npz", "coo.npz", "complex.npz"]]
    for path, matrix in zip(paths, [a.tocsr(), a.tocsc(), a, 1j * a.tocsr()], strict=True):
        sp.save_npz(path, matrix)
    scipy.io.mmwrite(tmp_path / "symmetric.mtx", a @ a.T, symmetry="symmetric")
    run_body(3, "files", *paths, tmp_path / "symmetric.mtx")


@pytest.fixture(params=["python", "executable"])
def solve(request):
    """The start of a command line, for the package's command and for one built with MPI."""
    if request.param == "python":
        return [sys.executable, "-m", "gridstride", "solve", "--device", "cpu"]
    if "GRIDSTRIDE_TEST_MPI_COMMAND" not in os.environ:
        pytest.skip("GRIDSTRIDE_TEST_MPI_COMMAND is not set")
    return [os.environ["GRIDSTRIDE_TEST_MPI_COMMAND"], "solve", "--device", "cpu"]


def report(ranks, *command):
    """Only one rank prints, or this would not be one object."""
    status, out, errors = finish(start(ranks or 1, *command, "--json", *["--distributed"][:ranks]))
    assert status == 0, errors
    return json.loads(out)


def check_like_one_process(solve, matrix, counts, *options):
    alone = report(0, *solve, matrix, *options)
    for ranks in counts:
        found = report(ranks, *solve, matrix, *options)
        assert found["converged"] and found["relative_residual"] <= 1e-8
        assert [found[it] for it in ("ranks", "rows", "nnz")] == [
            ranks,
            alone["rows"],
            alone["nnz"],
        ]
        assert abs(found["iterations"] - alone["iterations"]) <= 0.05 * alone["iterations"] + 2


def test_the_command_needs_the_iterations_of_one_process(solve):
    check_like_one_process(solve, "diffusion3d:16", [1, 2, 3, 4], "--rhs", "random")
    check_like_one_process(solve, "poisson2d:1", [3])


@pytest.mark.large
def test_so_it_does_on_every_model_and_real_matrix(solve):
    if "GRIDSTRIDE_TEST_DATA" not in os.environ:
        pytest.skip("GRIDSTRIDE_TEST_DATA is not set")
    files = Path(os.environ["GRIDSTRIDE_TEST_DATA"], "matrices").glob("*.mtx*")
    models = ["poisson2d:200", "poisson3d:48", "diffusion3d:48"]
    for matrix in [*models, *(it for it in files if it.name != "nos7.mtx")]:
        check_like_one_process(solve, matrix, [1, 2, 3, 4])


def test_the_command_reads_and_writes_files(solve, tmp_path):
    rng = np.random.default_rng(0)
    a = sp.random_array((60, 60), density=0.05, rng=rng)
    a, b = a @ a.T + sp.eye_array(60), rng.normal(size=(60, 2))
    scipy.io.mmwrite(tmp_path / "a.mtx", a)
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "a.mtx", "a/a.mtx")
    np.save(tmp_path / "b.npy", b)
    vectors = ["--rhs", tmp_path / "b.npy", "--x0", tmp_path / "b.npy", "--out", tmp_path / "x.npy"]
    choices = ["--precond", "amg", "--precision", "f16", "--plot", tmp_path / "plot.svg"]
    assert report(3, *solve, tmp_path / "a.tar.gz", *vectors, *choices)["right_hand_sides"] == 2
    assert np.linalg.norm(a @ np.load(tmp_path / "x.npy") - b) <= 1e-8 * np.linalg.norm(b)
    assert (tmp_path / "plot.svg").stat().st_size > 0


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["missing.mtx"], 2, "missing.mtx: No such file"),
        (["poisson2d:4", "--rhs", "missing.npy"], 2, "rank 0: missing.npy: No such file"),
        (["poisson2d:4", "--out", "missing/x.npy"], 2, "rank 0: missing/x.npy: cannot write"),
        (["poisson2d:4", "--method", "lu"], 2, "invalid value 'lu'"),
        (["poisson2d:9", "--max-iter", "2"], 1, "iteration limit"),
    ],
)
def test_a_failure_is_told_once(solve, tmp_path, arguments, status, text):
    found, *outputs = finish(start(3, *solve, "--distributed", *arguments, cwd=tmp_path))
    assert found == status and "".join(outputs).count(text) == 1, outputs


def test_a_file_that_one_rank_lacks_is_told_with_that_rank(solve, tmp_path):
    scipy.io.mmwrite(tmp_path / "a.mtx", sp.eye_array(5))
    first, second = ([*solve, "--distributed", tmp_path / it] for it in ("a.mtx", "b.mtx"))
    status, _, errors = finish(start(1, *first, ":", "-n", 1, *second))
    assert status == 2 and errors.count("error: rank 1: ") == 1, errors


@pytest.mark.parametrize(
    ("second", "text"),
    [
        (["poisson3d:6", "--rtol", "x"], "error: rank 1: invalid value 'x'"),
        (["diffusion3d:6"], "the ranks differ"),
        (["poisson3d:6", "--rhs", "random"], "the ranks differ"),
    ],
)
def test_ranks_with_other_arguments_are_refused(solve, second, text):
    line = [*solve, "--distributed"]
    status, _, errors = finish(start(1, *line, "poisson3d:6", ":", "-n", 1, *line, *second))
    assert status == 2 and errors.count(text) == 1, errors


def solving_ranks(folder, count):
    """The processes of a job, which have written their ids, once all have begun to catch Ctrl-C."""

    def is_solving(path):
        status = Path("/proc", path.name, "status").read_text()
        caught = int(status.partition("SigCgt:")[2].split()[0], 16)
        maps = Path("/proc", path.name, "maps").read_text()
        return caught >> (signal.SIGINT - 1) & 1 and "libmpi" in maps

    for _ in range(3000):
        if len(paths := sorted(folder.iterdir())) == count and all(map(is_solving, paths)):
            return [int(it.name) for it in paths]
        time.sleep(0.1)
    pytest.fail("the ranks did not start")


@pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_rank_ends_the_job_and_an_interrupted_one_stops_it(solve, tmp_path, sent):
    (ids := tmp_path / "ids").mkdir()
    (out := tmp_path / "out").mkdir()
    (out / "x.npy").write_text("old")
    # `exec` keeps the id.
    noting = ["sh", "-c", 'touch "$0/$$" && exec "$@"', ids]
    endless = ["--distributed", "poisson2d:600", "--rtol", "0", "--out", out / "x.npy"]
    job = start(2, *noting, *solve, *endless)
    os.kill(solving_ranks(ids, 2)[1], sent)
    status, printed, _ = finish(job)
    assert status != 0 and [it.name for it in out.iterdir()] == ["x.npy"]
    if sent == signal.SIGKILL:
        assert (out / "x.npy").read_text() == "old"
    else:
        assert "interrupted" in printed and np.load(out / "x.npy").shape == (360_000,)


def test_the_manuals_program_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs/distributed.md").read_text(encoding="utf-8")
    samples = [it.partition("```")[0] for it in page.split("```python\n")[1:]]
    status, out, errors = finish(start(2, sys.executable, "-m", "mpi4py", "-c", "\n".join(samples)))
    assert (status, out.split()) == (0, ["0", "1.0", "2.0"]), errors


@pytest.mark.large
def test_digits_are_learned_on_two_ranks():
    if "GRIDSTRIDE_TEST_MPI_DIGITS" not in os.environ:
        pytest.skip("GRIDSTRIDE_TEST_MPI_DIGITS is not set")
    status, out, errors = finish(start(2, os.environ["GRIDSTRIDE_TEST_MPI_DIGITS"]), 3600)
    assert status == 0 and "steps on 2 ×" in out, errors
    assert float(out.splitlines()[-1].partition("%")[0]) < 2
