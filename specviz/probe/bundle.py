"""Brings several small tensors to the host in one copy.

Each copy from a GPU costs the engine's thread a pinned buffer and a call to the driver, whatever
its size. So a step's tensors are joined on the device, and parted again on the drain thread.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch

from specviz.probe.device import Device

_NUMPY_TYPES: dict[torch.dtype, np.dtype] = {
    torch.int32: np.dtype(np.int32),
    torch.int64: np.dtype(np.int64),
}


class Bundle:
    """Named int32 and int64 tensors, as they are at this point of the device's queue."""

    __slots__ = ("_layout", "_words")

    def __init__(self, device: Device, tensors: Mapping[str, torch.Tensor]) -> None:
        self._layout = []
        pieces = []
        for name, tensor in tensors.items():
            shape, dtype, size = tensor.shape, _NUMPY_TYPES[tensor.dtype], tensor.numel()
            self._layout.append((name, shape, dtype, size))
            # Only flat tensors of one type are joined in a single launch.
            if len(shape) != 1 or dtype.itemsize != 4:
                tensor = tensor.contiguous().as_strided((size,), (1,)).view(torch.int32)
            pieces.append(tensor)
        self._words = device.to_host(torch.cat(pieces))

    def read(self) -> dict[str, np.ndarray]:
        """For the drain thread, once the copy has landed."""
        words, arrays, offset = self._words.numpy(), {}, 0
        for name, shape, dtype, size in self._layout:
            arrays[name] = np.ndarray(shape, dtype, words, offset)
            offset += size * dtype.itemsize
        return arrays
