"""Prints what the figures are measured on. Usage: machine.py DEVICE"""

import os
import platform
import subprocess
import sys
from importlib.metadata import version

import cpuinfo

import tables

PEERS = {
    "cpu": ["torch", "torchvision", "transformers", "numpy", "scipy", "pyamg"],
    "cuda": ["torch", "torchvision", "transformers", "jax"],
}


def main(device: str) -> None:
    tables.head("machine", device, ["Part", "Version"])
    if device == "cuda":
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
        card, driver = subprocess.check_output(query, text=True).strip().split(", ")
        tables.row("GPU", f"{card}, with driver {driver}")
    processor = cpuinfo.get_cpu_info()
    vectors = next((it for it in ("avx512f", "avx2", "asimd") if it in processor["flags"]), "none")
    cores = len(os.sched_getaffinity(0))
    tables.row("CPU", f"{processor['brand_raw']}: {cores} cores, with `{vectors}`")
    packages = ", ".join(f"{it} {version(it)}" for it in PEERS[device])
    tables.row("Python", f"{platform.python_version()}, with {packages}")


if __name__ == "__main__":
    main(sys.argv[1])
