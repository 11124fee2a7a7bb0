"""Our CTC and loaded operators for PyTorch's tensors, with no copy, on its current stream.

`patch()` makes all of a program use the loss.
"""

from ._align import forced_align
from ._loss import CTCLoss, ctc_loss
from ._patch import Patch, patch, unpatch
from ._wrap import wrap

__all__ = ["CTCLoss", "Patch", "ctc_loss", "forced_align", "patch", "unpatch", "wrap"]
