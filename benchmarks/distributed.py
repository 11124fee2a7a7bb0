"""Times `gridstride solve --distributed` beside one process with as many threads in all.

Usage: distributed.py cpu

The command is the executable that GRIDSTRIDE_TEST_MPI_COMMAND names, or else the Python package's.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tables import figure, head, ratio, row

MODEL = "poisson3d:128"
EXECUTABLE = os.environ.get("GRIDSTRIDE_TEST_MPI_COMMAND")
TITLE = f"{MODEL}, by {'the executable' if EXECUTABLE else 'the package'}"
TURNS = 5
CHOICES = [
    ("jacobi", "f64"),
    ("jacobi", "f32"),
    ("jacobi", "f16"),
    ("chebyshev", "f64"),
    ("amg", "f64"),
]


def note_peak(folder: str, *command: str) -> None:
    """Runs one rank, and leaves the most memory that it held in a file, in KiB."""
    subprocess.run(command, check=True, close_fds=False)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    Path(folder, str(os.getpid())).write_text(str(peak))


def solve(command: list[str], ranks: int, threads: int, *options: str) -> dict[str, Any]:
    """The report, with the largest rank's `peak` in MiB. No ranks mean one process without MPI."""
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, __file__, "--peak", folder, *command, *options, "--json"]
        line = ["mpiexec", "-n", str(ranks), *line, "--distributed"] if ranks else line
        variables = os.environ | {"GRIDSTRIDE_THREADS": str(threads)}
        report: dict[str, Any] = json.loads(subprocess.check_output(line, env=variables))
        return report | {"peak": max(int(it.read_text()) for it in Path(folder).iterdir()) / 1024}


def median(reports: list[dict[str, Any]], key: str) -> float:
    return float(statistics.median(it[key] for it in reports))


def speed(device: str, command: list[str]) -> None:
    figures = ["Iterations", "On 2 ranks", "2 threads, s", "2 ranks, s", "Speed-up"]
    head("ranks", device, [TITLE], figures)
    for precond, precision in CHOICES:
        options = MODEL, "--precond", precond, "--precision", precision
        turns = [
            (solve(command, 0, 2, *options), solve(command, 2, 1, *options)) for _ in range(TURNS)
        ]
        one, two = ([turn[side] for turn in turns] for side in (0, 1))
        times = median(one, "solve_seconds"), median(two, "solve_seconds")
        counts = one[0]["iterations"], two[0]["iterations"]
        row(f"{precond}/{precision}", *counts, *map(figure, times), ratio(*times))


def memory(device: str, command: list[str]) -> None:
    head("memory of ranks", device, [TITLE], ["One process, MiB", "1 rank", "2 ranks", "4 ranks"])
    for precond, precision in CHOICES:
        options = MODEL, "--precond", precond, "--precision", precision, "--rtol", "1e-2"
        whole = solve(command, 0, 2, *options)["peak"]
        peaks = {ranks: solve(command, ranks, 1, *options)["peak"] for ranks in (1, 2, 4)}
        cells = (f"{it:.0f} ({it * ranks / whole:.2f})" for ranks, it in peaks.items())
        row(f"{precond}/{precision}", f"{whole:.0f}", *cells)


def fit(device: str, command: list[str]) -> None:
    """An iteration on two ranks, as a fixed time and one for each row of a rank."""
    rows, times = [], []
    for side in (8, 16, 32, 64, 96, 128):
        reports = [solve(command, 2, 1, f"poisson3d:{side}", "--rhs", "random") for _ in range(3)]
        rows.append(side**3 / 2)
        times.append(1e6 * median(reports, "solve_seconds") / reports[0]["iterations"])
    slope, fixed = np.polyfit(rows, times, 1, w=np.reciprocal(times))
    head("iterations of ranks", device, ["Rows of a rank"], (f"{it:,.0f}" for it in rows))
    row("Measured, µs", *(f"{it:.0f}" for it in times))
    model = f"{fixed:.0f} µs + {1e3 * slope:.1f} ns a row"
    row(model, *(f"{fixed + slope * it:.0f}" for it in rows))


def main() -> None:
    if sys.argv[1] == "--peak":
        return note_peak(*sys.argv[2:])
    program = [EXECUTABLE] if EXECUTABLE else [sys.executable, "-m", "gridstride"]
    for part in (speed, memory, fit):
        part(sys.argv[1], [*program, "solve", "--device", sys.argv[1]])


if __name__ == "__main__":
    main()
