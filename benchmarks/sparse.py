"""Times gridstride beside its peers, on the same systems, and prints a Markdown table.

The peer is SciPy on `cpu`, and cuSPARSE with cuBLAS on `cuda`, which needs nvcc.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.sparse.linalg import cg
from threadpoolctl import threadpool_limits

from systems import System, load
from tables import figure, head, ratio, row

CASES = {
    "cpu": [
        "cg/poisson3d:16",
        "cg/poisson3d:96",
        "cg/bcsstk16",
        "product/poisson3d:96",
        "product/scattered:1000000:8:10",
        "product/scattered:20000:100:700",
        "product/power_law:1000000:8",
    ],
    "cuda": [
        "cg/poisson3d:16",
        "cg/poisson3d:64",
        "cg/poisson3d:256",
        "cg/bcsstk18",
        "cg/bcsstk16",
        "product/poisson3d:256",
        "product/stencil27:128",
        "product/scattered:4000000:8:10",
        "product/scattered:2000000:2:40",
        "product/scattered:500000:40:120",
        "product/scattered:100000:100:700",
        "product/power_law:2000000:16",
        "product/power_law:500000:64",
    ],
}

# The most iterations in the peer's CUDA graph.
GRAPH_ITERATIONS = 200

Timing = dict[str, float]


def run(*command: object) -> Timing:
    """Runs a program that prints its timing as JSON."""
    timing: Timing = json.loads(subprocess.check_output([str(word) for word in command]))
    return timing


def median_microseconds(work: Callable[[], object]) -> float:
    """The median of 3 to 101 runs after a warm-up, in about a second."""
    work()
    samples: list[float] = []
    while len(samples) < 3 or (len(samples) < 101 and sum(samples) < 1):
        start = time.perf_counter()
        work()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1e6


def time_scipy(task: str, system: System) -> Timing:
    """As gridstride is timed: whole solves to 1e-8, or single products."""
    a, b = system.a, system.b
    if task == "product":
        check = float(np.linalg.norm(a @ b))
        return {"microseconds": median_microseconds(lambda: a @ b), "check": check}
    steps: list[None] = []
    x, _ = cg(a, b, rtol=1e-8, callback=lambda _: steps.append(None))
    times = []
    # Threads help the BLAS on some machines and hurt it on others: the better time counts.
    for threads in (None, 1):
        with threadpool_limits(threads):
            times.append(median_microseconds(lambda: cg(a, b, rtol=1e-8)))
    return {"microseconds": min(times) / len(steps), "check": float(np.linalg.norm(b - a @ x))}


def build_vendor(folder: Path) -> Path:
    """Compiles the GPU's peer."""
    source, program = Path(__file__).with_name("vendor.cu"), folder / "vendor"
    options = ["-O3", "-std=c++17", "-arch=native", "-lcusparse", "-lcublas"]
    subprocess.run(["nvcc", source, "-o", program, *options], check=True)
    return program


def did_the_work(task: str, system: System, ours: Timing, peer: Timing) -> bool:
    """Whether the two products agree, or the peer's residual fell."""
    if task == "product":
        return math.isclose(ours["check"], peer["check"], rel_tol=1e-9)
    return bool(peer["check"] < 0.1 * np.linalg.norm(system.b))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timings", type=Path, help="the program built from benches/timings.rs")
    parser.add_argument("device", choices=CASES)
    parser.add_argument("cases", nargs="*", help="as in cg/poisson3d:64 (default: the usual ones)")
    args = parser.parse_args()
    data = Path(root) if (root := os.environ.get("GRIDSTRIDE_TEST_DATA")) else None

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        vendor = build_vendor(folder) if args.device == "cuda" else None
        figures = ["gridstride, µs", "Peer, µs", "Speed-up"]
        head("sparse", args.device, ["Task", "Matrix"], figures)
        for case in args.cases or CASES[args.device]:
            task, name = case.split("/")
            system = load(name, data)
            if system is None:
                print(f"skipped: {name}, which is not in GRIDSTRIDE_TEST_DATA", file=sys.stderr)
                continue
            system.write(folder)
            ours = run(args.timings, args.device, folder, task)
            iterations = min(ours.get("iterations", 0), GRAPH_ITERATIONS)
            peer = run(vendor, folder, task, iterations) if vendor else time_scipy(task, system)
            if not did_the_work(task, system, ours, peer):
                sys.exit(f"{case}: the results do not agree: {ours} and {peer}")
            mine, theirs = ours["microseconds"], peer["microseconds"]
            row(task, name, figure(mine), figure(theirs), ratio(theirs, mine))


if __name__ == "__main__":
    main()
