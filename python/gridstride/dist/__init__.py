"""Collectives, solves and training over the ranks of an MPI job.

`comm` is a communicator of mpi4py. All of its ranks make the same calls in the same order, and bad
input on any of them raises the same error on all.
"""

from ._collectives import all_gather, all_reduce, all_to_all, broadcast, reduce_scatter
from ._mpi import device
from ._parallel import DataParallel
from ._solve import SplitMatrix, cg, read_rows, solve

__all__ = [
    "DataParallel",
    "SplitMatrix",
    "all_gather",
    "all_reduce",
    "all_to_all",
    "broadcast",
    "cg",
    "device",
    "read_rows",
    "reduce_scatter",
    "solve",
]
