"""Times the parallel primitives beside their peers, and prints a Markdown table.

On `cuda` the peer is CUB, which needs nvcc, or PyTorch. On `cpu` it is the faster of PyTorch
and NumPy.
"""

import argparse
import json
import math
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from array_peers import Timing, time_peers
from tables import figure, head, ratio, row

LARGE, MEDIUM, SMALL = 2**28, 2**26, 2**20
CUB_CASES = [
    *(f"{task}:{LARGE}" for task in ["sum_u32", "sum_f32", "scan_u32", "scan_f32", "select"]),
    *(f"{task}:{LARGE}" for task in ["unique", "merge"]),
    *(f"segmented_sum:{LARGE}:{mean}" for mean in [16, 256, 4096, 65536, 0]),
    f"reduce_by_key:{LARGE}:16",
    f"histogram:{LARGE}:256",
    *(f"{task}:{MEDIUM}" for task in ["sort_u32", "sort_f32", "sort_u64", "sort_pairs"]),
    f"merge_sort:{MEDIUM}",
    *(f"segmented_sort:{MEDIUM}:{mean}" for mean in [16, 1000, 0]),
    *(f"{task}:{SMALL}" for task in ["sum_u32", "scan_u32", "select", "merge", "sort_u32"]),
]
CASES = {
    "cuda": [
        *CUB_CASES,
        f"cumsum_f32:{LARGE}",
        f"cumsum_f16:{LARGE}",
        *(
            f"{task}:16384:16384:{axis}"
            for task in ["cumsum_f32", "cumsum_f16", "sum_f32", "sum_f16"]
            for axis in [0, 1]
        ),
        *(
            f"cumsum_f32:{shape}:{axis}"
            for shape in ["5001:30001", "1000000:100"]
            for axis in [0, 1]
        ),
        "top_k:4096:65536:64",
        "top_k:64:128000:50",
        f"top_k:1:{LARGE}:1000",
        "sort_rows:65536:1024",
        "sort_rows:1024:65536",
        f"scatter_add:{2**24}:1:100000",
        "scatter_add:262144:1024:50000",
    ],
    "cpu": [
        *(f"{task}:{2**25}" for task in ["sum_f32", "cumsum_f32", "cumsum_fresh_f32"]),
        *(f"{task}:4096:8192:{axis}" for task in ["sum_f32", "cumsum_f32"] for axis in [0, 1]),
        *(f"{task}:{2**22}" for task in ["sort_f32", "argsort"]),
        "sort_rows:4096:1024",
        "top_k:256:65536:64",
        "scatter_add:65536:256:5000",
    ],
}
CUB_TASKS = {case.split(":")[0] for case in CUB_CASES}


def run(command: list[object], cases: list[str]) -> dict[str, Timing]:
    """Runs a program that prints a line of JSON for each case."""
    lines = subprocess.check_output([*map(str, command), *cases]).splitlines()
    return {timing["case"]: timing for timing in map(json.loads, lines)}


def time_cub(cases: list[str]) -> dict[str, Timing]:
    if not cases:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("cub.cu"), Path(folder, "cub")
        options = ["-O3", "-std=c++17", "-arch=native", "--extended-lambda", "--split-compile=0"]
        subprocess.run(["nvcc", source, "-o", program, *options], check=True)
        return run([program], cases)


def time_array_peers(device: str, case: str) -> dict[str, Timing]:
    peers = time_peers(device, case)
    if "NumPy" in peers and "sort" in case and platform.machine() == "x86_64":
        # On some processors NumPy sorts five times as fast without AVX-512.
        narrower = os.environ | {"NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR"}
        command = [sys.executable, str(Path(__file__).with_name("array_peers.py")), device, case]
        peers["NumPy, AVX2"] = json.loads(subprocess.check_output(command, env=narrower))["NumPy"]
    return peers


def is_for_cub(device: str, case: str) -> bool:
    """CUB has the flat tasks, and no axes."""
    task, *sizes = case.split(":")
    return device == "cuda" and task in CUB_TASKS and len(sizes) < 3


def tolerance(case: str) -> float:
    """How far two checks may differ. A peer's long sum of floats may drift, or stall."""
    if case.startswith("cumsum_"):
        return 0.9 if "f16" in case else 0.05
    return 1e-3 if "f16" in case else 1e-4 if "_f32" in case or "sum" in case else 1e-6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", type=Path, help="the program built from benches/primitives")
    parser.add_argument("device", choices=CASES)
    parser.add_argument("cases", nargs="*", help="as in sort_u32:1000000 (default: the usual ones)")
    args = parser.parse_args()
    cases = args.cases or CASES[args.device]
    cub = time_cub([case for case in cases if is_for_cub(args.device, case)])
    ours = run([args.ours, args.device], cases)

    figures = ["gridstride, µs", "Peer, µs", "Speed-up", "Of a copy's speed"]
    head("primitives", args.device, ["Task", "Peer"], figures)
    for case in cases:
        peers = {"CUB": cub[case]} if case in cub else time_array_peers(args.device, case)
        mine, copy = ours[case]["microseconds"], peers.pop("copy", None)
        name, peer = min(peers.items(), key=lambda item: item[1]["microseconds"])
        if not math.isclose(ours[case]["check"], peer["check"], rel_tol=tolerance(case)):
            sys.exit(f"{case}: the results do not agree: {ours[case]} and {peer}")
        theirs, share = peer["microseconds"], f"{copy['microseconds'] / mine:.2f}" if copy else ""
        row(case, name, figure(mine), figure(theirs), ratio(theirs, mine), share)


if __name__ == "__main__":
    main()
