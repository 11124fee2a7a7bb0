"""Times calls that take turns."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch

SAMPLES = 9
SAMPLE_SECONDS = 0.01
NAP_SECONDS = 0.02


def wait_until_idle() -> None:
    """A library's threads spin for a while after its turn, and would take a core from the next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(NAP_SECONDS)
        if time.process_time() - before < NAP_SECONDS / 10:
            return


def seconds(device: str, work: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls - 1):
        work()
    # JAX may start its work from another thread.
    getattr(work(), "block_until_ready", tuple)()
    if device == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def medians(device: str, runs: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The seconds of one call of each."""
    calls = {}
    for name, run in runs.items():
        once = min(seconds(device, run, 1) for _ in range(2))
        calls[name] = max(1, int(SAMPLE_SECONDS / once))

    def turn(name: str) -> float:
        if device == "cpu":
            wait_until_idle()
        return seconds(device, runs[name], calls[name])

    samples = [{name: turn(name) for name in runs} for _ in range(SAMPLES)]
    return {name: statistics.median(it[name] for it in samples) for name in runs}
