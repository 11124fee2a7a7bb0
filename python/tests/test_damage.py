"""Damaged files, a full disk, and a kill during a save."""

import gzip
import json
import os
import random
import re
import signal
import subprocess
import sys
import tarfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from support import run_script

import gridstride as gs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it sets Linux's limits")
NUMBERS = [b"0", b"-1", b"99", b"1e999", b"nan", b"4294967296", b"18446744073709551615", b"9" * 30]


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, numbers = rng.randrange(len(data) + 1), list(re.finditer(rb"\d+", data))
        match rng.randrange(6):
            case 0:
                data[at : at + 1] = rng.randbytes(1)
            case 1:
                data[at : at + 4] = rng.choice([b"\0", b"\xff", b"\x7f"]) * 4
            case 2:
                del data[at : at + rng.choice([1, 8, len(data)])]
            case 3:
                data[at:at] = data[rng.randrange(at + 1) : at]
            case _ if numbers:
                start, end = rng.choice(numbers[: rng.choice([6, len(numbers)])]).span()
                data[start:end] = rng.choice(NUMBERS)
    return bytes(data)


def damage(source, target, rng):
    """Half the time inside an archive, whose checksums then hide nothing."""
    if source.suffix == ".npz" and rng.random() < 0.5:
        with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
            chosen = rng.choice(old.namelist())
            for name in old.namelist():
                new.writestr(
                    name, damaged(old.read(name), rng) if name == chosen else old.read(name)
                )
    elif source.suffix == ".gz" and rng.random() < 0.5:
        target.write_bytes(gzip.compress(damaged(gzip.decompress(source.read_bytes()), rng)))
    else:
        target.write_bytes(damaged(source.read_bytes(), rng))


def solve_for(path):
    return gs._core.command(["gridstride", "solve", "poisson2d:2", "--rhs", str(path)])


def readers(folder):
    """Writes a sound file of each kind, and returns what reads it."""
    a = sp.random_array((6, 6), density=0.4, rng=0)
    arrays = {"x": gs.arange(6.0), "y": gs.ones((2, 3), dtype=gs.int16)}
    gs.save(folder / "x.npy", arrays["y"])
    gs.save(folder / "x.npz", arrays, compress=True)
    gs.save(folder / "x.safetensors", arrays, metadata={"step": "1"})
    scipy.io.mmwrite(folder / "a.mtx", a + a.T, symmetry="symmetric")
    scipy.io.mmwrite(folder / "dense.mtx", 1j * a.toarray()[:2])
    (folder / "a.mtx.gz").write_bytes(gzip.compress((folder / "a.mtx").read_bytes()))
    with tarfile.open(folder / "a.tar.gz", "w:gz", format=tarfile.USTAR_FORMAT) as archive:
        archive.add(folder / "a.mtx", "a/a.mtx")
    for form in ("csr", "csc", "coo", "dia", "bsr"):
        sp.save_npz(folder / f"{form}.npz", a.asformat(form))
    (folder / "b.txt").write_text("1.5\n2\n-3e1\n4\n")
    (folder / "vocab.json").write_text(json.dumps({"<pad>": 0, "|": 1, "a": 2, "é": 3}))
    (folder / "tokens.txt").write_text("<blank>\n|\na\nb\n")
    return {
        "x.*": gs.load,
        "*.mtx*": gs.io.mmread,
        "a.tar.gz": gs.io.mmread,
        "???.npz": gs.io.mmread,
        "b.txt": solve_for,
        "vocab.json": gs.ctc.Vocabulary,
        "tokens.txt": gs.ctc.Vocabulary,
    }


def read_damaged_files(folder, count):
    """Each gives a result or an ordinary error, within 10 s and 1 GiB. A panic is not ordinary."""
    import resource

    (sound := Path(folder, "sound")).mkdir()
    found, rng = readers(sound), random.Random(0)
    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + (1 << 30),) * 2)
    for pattern, read in found.items():
        for source in sorted(sound.glob(pattern)):
            read(source)
            for _ in range(count):
                damage(source, target := Path(folder, source.name), rng)
                signal.alarm(10)
                try:
                    read(target)
                except (ValueError, MemoryError, OSError) as error:
                    assert source.name in str(error) or isinstance(error, MemoryError), error
            target.unlink()


@pytest.mark.parametrize("count", [100, pytest.param(5000, marks=pytest.mark.large)])
def test_every_reader_survives_damage(tmp_path, count):
    script = (
        f"import {Path(__file__).stem} as it; it.read_damaged_files({str(tmp_path)!r}, {count})"
    )
    run_script(script, PYTHONPATH=os.pathsep.join(sys.path), GRIDSTRIDE_DEVICE="cpu")


SAVES = {
    "x.npy": "gs.save(path, x)",
    "x.npz": "gs.save(path, {'x': x})",
    "x.safetensors": "gs.save(path, {'x': x})",
    "x.mtx": "gs.io.mmwrite(path, x)",
}


@pytest.mark.parametrize("name", SAVES)
def test_a_full_disk_leaves_the_old_file(tmp_path, name):
    (path := tmp_path / name).write_text("old")
    said = run_script(f"""
        import resource
        path, x = {str(path)!r}, gs.ones((300, 300))
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        try:
            {SAVES[name]}
        except OSError as error:
            print(error)
    """)
    assert f"{name}: cannot write" in said
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.parametrize("name", SAVES)
def test_a_kill_during_a_save_leaves_a_whole_file(tmp_path, name):
    path = tmp_path / name
    setup = f"import gridstride as gs\npath, x = {str(path)!r}, gs.ones((500, 500))"
    with subprocess.Popen([sys.executable, "-c", f"{setup}\nwhile True: {SAVES[name]}"]) as child:
        try:
            # One save is done, and the next has begun.
            end = time.monotonic() + 60
            while len(os.listdir(tmp_path)) < 2:
                assert child.poll() is None and time.monotonic() < end
                time.sleep(0.001)
        finally:
            child.kill()
    assert child.returncode == -signal.SIGKILL
    found = gs.io.mmread(path) if name == "x.mtx" else gs.load(path)
    assert np.array_equal(found["x"] if isinstance(found, dict) else found, np.ones((500, 500)))
