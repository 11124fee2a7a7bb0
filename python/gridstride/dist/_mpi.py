"""A communicator of mpi4py, as the engine of a group of ranks."""

import builtins
import importlib
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import current_thread, main_thread
from typing import Any, TypeAlias

from .. import _core
from .._core import Device
from .._typing import DeviceLike

# An address and a number of bytes.
Span: TypeAlias = tuple[int, int]
# Says whether a transfer is done.
Request: TypeAlias = Callable[[], bool]


@cache
def _mpi() -> Any:
    """Importing it starts MPI, so that waits until it is needed."""
    try:
        return importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        advice = "run `pip install mpi4py`, and if there is no MPI, `pip install mpich`"
        raise ImportError(f"dist: cannot load MPI: {advice}") from error


class Engine:
    """It talks on a duplicate, so that its messages never meet the program's own."""

    def __init__(self, comm: Any) -> None:
        self._mpi = mpi = _mpi()
        self._comm = comm.Dup()
        machine = self._comm.Split_type(mpi.COMM_TYPE_SHARED, comm.rank)
        self.place = (comm.rank, comm.size, machine.rank, machine.size)
        machine.Free()
        self._operations = {"Sum": mpi.SUM, "Min": mpi.MIN, "Max": mpi.MAX}
        self._types = {
            "U8": mpi.UINT8_T,
            "I32": mpi.INT32_T,
            "U32": mpi.UINT32_T,
            "I64": mpi.INT64_T,
            "U64": mpi.UINT64_T,
            "F32": mpi.FLOAT,
            "F64": mpi.DOUBLE,
        }

    def __del__(self) -> None:
        self._comm.free()

    def _view(self, word: str, span: Span) -> tuple[Any, Any]:
        return self._mpi.buffer.fromaddress(*span), self._types[word]

    def _request(self, *requests: Any) -> Request:
        test_all, pending = self._mpi.Request.Testall, list(requests)
        return lambda: bool(test_all(pending))

    def all_reduce(self, word: str, data: Span, reduction: str) -> Request:
        view, operation = self._view(word, data), self._operations[reduction]
        return self._request(self._comm.Iallreduce(self._mpi.IN_PLACE, view, operation))

    def broadcast(self, word: str, data: Span, root: int) -> Request:
        return self._request(self._comm.Ibcast(self._view(word, data), root))

    def all_gather(self, word: str, sent: Span, received: Span) -> Request:
        views = self._view(word, sent), self._view(word, received)
        return self._request(self._comm.Iallgather(*views))

    def reduce_scatter(self, word: str, sent: Span, received: Span, reduction: str) -> Request:
        views = self._view(word, sent), self._view(word, received)
        return self._request(self._comm.Ireduce_scatter_block(*views, self._operations[reduction]))

    def exchange(
        self, word: str, sends: list[tuple[int, Span]], receives: list[tuple[int, Span]]
    ) -> Request:
        return self._request(
            *(self._comm.Irecv(self._view(word, span), peer, 0) for peer, span in receives),
            *(self._comm.Isend(self._view(word, span), peer, 0) for peer, span in sends),
        )


@cache
def _key() -> Any:
    return _mpi().Comm.Create_keyval()


def group_of(comm: Any) -> _core.Group:
    """It is made at the first call, and kept with the communicator."""
    if not isinstance(comm, _mpi().Intracomm) or not comm:
        wanted = "an intracommunicator of mpi4py that this rank belongs to"
        raise TypeError(f"dist: comm must be {wanted}, such as MPI.COMM_WORLD, not {comm!r}")
    group: _core.Group | None = comm.Get_attr(_key())
    if group is None:
        comm.Set_attr(_key(), group := _core.Group(Engine(comm)))
    return group


def world() -> _core.Group:
    return group_of(_mpi().COMM_WORLD)


_KINDS = (
    TypeError,
    IndexError,
    FileNotFoundError,
    OSError,
    MemoryError,
    ValueError,
    RuntimeError,
    KeyboardInterrupt,
)


@contextmanager
def together(group: _core.Group) -> Iterator[None]:
    """A block that involves no other rank. If it raises on any, it does on all."""
    own, text = None, None
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        kind = next((it for it in _KINDS if isinstance(error, it)), None)
        own, text = error, f"{kind.__name__} {error}" if kind else f"RuntimeError {error!r}"
    if first := group.first_failure(text and text.encode(errors="replace").decode()):
        rank, (name, _, message) = first[0], first[1].partition(" ")
        raise getattr(builtins, name)(f"rank {rank}: {message}") from own
    if own is not None:
        raise own


@contextmanager
def noting_interrupts(raised: list[BaseException]) -> Iterator[None]:
    """Ctrl-C only adds to this list, so that it cannot strike in the middle of a transfer."""
    usual, is_main = signal.default_int_handler, current_thread() is main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not usual:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: raised.append(KeyboardInterrupt()))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def device_in(group: _core.Group, name: DeviceLike | None) -> Device:
    name = os.environ.get("GRIDSTRIDE_DEVICE") or "cpu" if name is None else name
    return Device(group.device(name) if isinstance(name, str) else name)


def device(comm: Any, name: str = "auto") -> Device:
    """This rank's device. For "auto" and "cuda", the ranks of a machine take its GPUs in turn."""
    with together(group := group_of(comm)):
        return device_in(group, name)
