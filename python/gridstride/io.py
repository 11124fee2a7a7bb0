"""Arrays in .npy, .npz and safetensors files.

A save replaces the old file only when the new one is whole. Nothing is ever unpickled.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from . import _core
from ._core import Array
from ._typing import DeviceLike

__all__ = ["load", "load_safetensors", "save"]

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
