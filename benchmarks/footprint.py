"""The most memory that a call holds, beyond what was held before it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path

import torch

MIB = 1 << 20


def ran_under_profile(*arguments: str) -> bool:
    """Unless gridstride's profile is on, runs the program again with it and these arguments."""
    if "GRIDSTRIDE_PROFILE" in os.environ:
        return False
    with tempfile.NamedTemporaryFile() as trace:
        profiled = os.environ | {"GRIDSTRIDE_PROFILE": trace.name}
        subprocess.run([sys.executable, sys.argv[0], *arguments], env=profiled, check=True)
    return True


def _most(changes: Iterator[int]) -> float:
    return max(accumulate(changes)) / MIB


def our_peak(work: Callable[[], object]) -> float:
    """In MiB, by gridstride's profile."""
    trace = Path(os.environ["GRIDSTRIDE_PROFILE"])
    earlier = len(json.loads(trace.read_text()))
    work()
    signs = {"allocate": 1, "free": -1}
    events = [it for it in json.loads(trace.read_text())[earlier:] if it["name"] in signs]
    return _most(signs[it["name"]] * it["args"]["bytes"] for it in events)


def their_peak(work: Callable[[], object], device: str = "cuda") -> float:
    """In MiB, by PyTorch's allocator."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return float((torch.cuda.max_memory_allocated() - before) / MIB)
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    with tempfile.NamedTemporaryFile(suffix=".json") as trace:
        profile.export_chrome_trace(trace.name)
        events = json.loads(Path(trace.name).read_text())["traceEvents"]
    changes = sorted((it["ts"], it["args"]["Bytes"]) for it in events if it["name"] == "[memory]")
    return _most(change for _, change in changes)
