"""Arrays in .npy, .npz and safetensors files, and matrices in Matrix Market files.

A save replaces the old file only when the new one is whole. Nothing is ever unpickled.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, TypeAlias

from . import _core
from ._core import Array
from ._creation import asarray
from ._typing import DeviceLike
from .sparse import csr_array

__all__ = ["load", "load_safetensors", "mmread", "mmwrite", "save"]

PathLike: TypeAlias = str | os.PathLike[str]


def _format(operation: str, path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".npy", ".npz", ".safetensors"):
        problem = "cannot tell the format: end the name in .npy, .npz or .safetensors"
        raise ValueError(f"{operation}: {os.fspath(path)}: {problem}")
    return suffix


def load(
    path: PathLike, /, *, device: DeviceLike | None = None, names: Sequence[str] | None = None
) -> Array | dict[str, Array]:
    """The array of a .npy file, or those of a .npz or .safetensors file: all, or these `names`."""
    match _format("load", path):
        case ".npy" if names is not None:
            raise ValueError("load: a .npy file has no names")
        case ".npy":
            return _core.load_npy(device, path)
        case ".npz":
            return dict(_core.load_npz(device, path, names))
        case _:
            return load_safetensors(path, device=device, names=names)[0]


def load_safetensors(
    path: PathLike, /, *, device: DeviceLike | None = None, names: Sequence[str] | None = None
) -> tuple[dict[str, Array], dict[str, str]]:
    """What `load` gives for a safetensors file of any name, and its metadata."""
    arrays, metadata = _core.load_safetensors(device, path, names)
    return dict(arrays), dict(metadata)


def save(
    path: PathLike,
    arrays: Array | Mapping[str, Array],
    /,
    *,
    compress: bool = False,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Writes one array to a .npy file, or named arrays to a .npz or .safetensors file.

    Only .npz can `compress`. Only safetensors has `metadata` and bfloat16, but no complex128.
    """
    suffix = _format("save", path)
    if isinstance(arrays, Mapping) == (suffix == ".npy"):
        holds = "one array" if suffix == ".npy" else "a dictionary of named arrays"
        raise TypeError(f"save: a {suffix} file holds {holds}")
    if (compress and suffix != ".npz") or (metadata and suffix != ".safetensors"):
        raise ValueError(
            f"save: a {suffix} file has no {'compression' if compress else 'metadata'}"
        )
    if not isinstance(arrays, Mapping):
        _core.save_npy(path, arrays)
    elif suffix == ".npz":
        _core.save_npz(path, arrays.items(), compress)
    else:
        _core.save_safetensors(path, arrays.items(), (metadata or {}).items())


def mmread(
    source: PathLike | IO[Any], *, spmatrix: bool = False, device: DeviceLike | None = None
) -> csr_array | Array:
    """The sparse matrix of a Matrix Market file, or its array if it is dense.

    A path may also be one of SciPy's .npz files, or a .tar.gz of the SuiteSparse collection.
    Entries are float64 or complex128. `spmatrix`, which SciPy has, changes nothing.
    """
    if not isinstance(source, str | os.PathLike):
        with TemporaryDirectory() as folder:
            contents, path = source.read(), Path(folder, "stream.mtx")
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
            try:
                return mmread(path, device=device)
            except ValueError as error:
                raise ValueError(str(error).replace(str(path), "<stream>")) from None
    csr, is_dense = _core.read_matrix(device, source)
    return csr_array(csr).toarray() if is_dense else csr_array(csr)


def mmwrite(
    target: PathLike | IO[bytes],
    a: Any,
    comment: str | None = None,
    field: str | None = None,
    precision: int | None = None,
    symmetry: str | None = "AUTO",
) -> None:
    """Writes a sparse or a dense matrix as Matrix Market, with the arguments of SciPy.

    A name that ends in neither .mtx nor .gz gets .mtx added. `precision` is the number of
    significant digits; by default the values read back exactly.
    """
    if not isinstance(target, str | os.PathLike):
        with TemporaryDirectory() as folder:
            path = Path(folder, "stream.mtx")
            mmwrite(path, a, comment, field, precision, symmetry)
            with path.open("rb") as written:
                return shutil.copyfileobj(written, target)
    name = os.fspath(target)
    name = name if name.lower().endswith((".mtx", ".gz")) else f"{name}.mtx"
    is_dense = not hasattr(a, "tocsr")
    a = asarray(a, device="cpu") if is_dense else a
    matrix = csr_array(a, device="cpu")
    if _core.as_dtype(a.dtype).name.startswith(("int", "uint", "bool")):
        field = field or "integer"
        if (abs(matrix.data) >= 2**53).any():
            raise ValueError("mmwrite: an integer of 2**53 or more would be rounded")
    banner = (field, None if symmetry == "AUTO" else symmetry)
    return _core.write_market(name, matrix._csr, is_dense, banner, precision, comment or "")
