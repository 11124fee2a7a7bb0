"""Times whole solves to 1e-8 beside their peers, on one system, and prints a Markdown table.

On `cuda` the peer is cuSPARSE with cuBLAS and Jacobi, which needs nvcc. On `cpu` it is PyAMG, and
the matrix is also read from a Matrix Market file, beside SciPy.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from sparse import GRAPH_ITERATIONS, Timing, build_vendor, median_microseconds, run
from systems import System
from tables import figure, head, ratio, row

MODELS = {"cpu": ["poisson3d:96"], "cuda": ["diffusion3d:256"]}
SETTINGS = {
    "cpu": "jacobi/f64,jacobi/f32,amg/f64,amg/f32,amg/f16",
    "cuda": "jacobi/f64,jacobi/f32,jacobi/f16,jacobi/bf16,chebyshev/f16,amg/f64,amg/f32,amg/f16",
}


def time_vendor(program: Path, folder: Path) -> Timing:
    """Its own number of iterations, at the pace of those in a graph."""
    timing = run(program, folder, "jacobi", GRAPH_ITERATIONS)
    return timing | {"setup": 0, "microseconds": timing["microseconds"] * timing["iterations"]}


def time_pyamg(system: System) -> Timing:
    """Smoothed aggregation with its defaults, under conjugate gradients."""
    import pyamg

    a, b, residuals = system.a, system.b, list[float]()
    levels = pyamg.smoothed_aggregation_solver(a)
    x = levels.solve(b, tol=1e-8, accel="cg", residuals=residuals)
    if np.linalg.norm(b - a @ x) > 1e-8 * np.linalg.norm(b):
        sys.exit("PyAMG did not converge")
    return {
        "setup": median_microseconds(lambda: pyamg.smoothed_aggregation_solver(a)),
        "microseconds": median_microseconds(lambda: levels.solve(b, tol=1e-8, accel="cg")),
        "iterations": len(residuals) - 1,
    }


def compare_reading(timings: Path, folder: Path, system: System) -> None:
    path = folder / "a.mtx"
    scipy.io.mmwrite(path, system.a, symmetry="general")
    ours = run(timings, "cpu", folder, "read")
    if not math.isclose(ours["check"], abs(system.a.data).sum(), rel_tol=1e-9):
        sys.exit("the file was misread")
    mine = ours["microseconds"] / 1e3
    theirs = median_microseconds(lambda: scipy.io.mmread(path, spmatrix=False).tocsr()) / 1e3
    size = f"{path.stat().st_size / 2**20:.0f} MiB"
    head("reading", "cpu", ["Matrix Market"], ["gridstride, ms", "SciPy, ms", "Speed-up"])
    row(f"{size}, from Rust", figure(mine), figure(theirs), ratio(theirs, mine))


def print_table(device: str, model: str, peer: Timing, ours: dict[str, Any]) -> None:
    figures = ["Iterations", "Set-up, ms", "Solve, ms", "Speed-up", "With set-up"]
    head("solvers", device, [model], figures)
    for name, timing in ({"The peer": peer} | ours).items():
        setup, solve = timing["setup"], timing["microseconds"]
        if not name.endswith(final := str(timing.get("final_precision", ""))):
            name += f", then {final}"
        whole = peer["setup"] + peer["microseconds"]
        gains = [ratio(peer["microseconds"], solve), ratio(whole, setup + solve)]
        times = f"{setup / 1e3:.0f}", f"{solve / 1e3:.0f}"
        row(name, timing["iterations"], *times, *(["", ""] if timing is peer else gains))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timings", type=Path, help="the program built from benches/timings.rs")
    parser.add_argument("device", choices=MODELS)
    parser.add_argument("models", nargs="*", help="poisson3d:N or diffusion3d:N")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        vendor = build_vendor(folder) if args.device == "cuda" else None
        for model in args.models or MODELS[args.device]:
            run(args.timings, args.device, folder, model)
            ours = run(args.timings, args.device, folder, SETTINGS[args.device])
            if vendor:
                print_table("cuda", model, time_vendor(vendor, folder), ours)
            else:
                print_table("cpu", model, time_pyamg(system := System.read(folder)), ours)
                compare_reading(args.timings, folder, system)


if __name__ == "__main__":
    main()
