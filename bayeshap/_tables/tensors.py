"""torch tensors are held as numpy arrays, and handed to the model as the tensors that they were."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class TensorType:
    """What an array does not tell of its tensor."""

    device: str = "cpu"
    bfloat16: bool = False  # numpy has no such dtype, so the cells are float32

    @classmethod
    def split(cls, tensor: Any) -> tuple[NDArray[Any], Self]:
        device, dtype = getattr(tensor, "device", "cpu"), getattr(tensor, "dtype", None)
        kind, cells = cls(str(device), str(dtype) == "torch.bfloat16"), tensor.detach().cpu()
        return (cells.float() if kind.bfloat16 else cells).numpy(), kind

    def tensor(self, cells: NDArray[Any]) -> Any:
        import torch

        tensor = torch.from_numpy(cells)
        tensor = tensor.bfloat16() if self.bfloat16 else tensor
        return tensor if self.device == "cpu" else tensor.to(self.device)

    def rounded(self, cells: NDArray[Any], dtype: Any) -> NDArray[Any]:
        """The nearest numbers that tensors of this type hold, whose arrays have that dtype."""
        with np.errstate(over="ignore"):
            cast = np.array(cells, dtype)
        return self.split(self.tensor(cast))[0] if self.bfloat16 else cast


def is_tensor(thing: Any) -> bool:
    return hasattr(type(thing), "detach")


def untensored(thing: Any) -> Any:
    """A tensor's cells, whatever its device, dtype and gradient. Anything else as it is."""
    return TensorType.split(thing)[0] if is_tensor(thing) else thing
