"""Calling a torch module with tensors on its device, and taking its gradient."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeshap._models.estimators import is_a
from bayeshap._models.links import CLIP, Function


def module_of(estimator: Any) -> Any:
    """The torch module that the estimator is, or that a Hugging Face pipeline runs. Or None."""
    module = estimator.model if is_a(estimator, "transformers", "Pipeline") else estimator
    # Keras may run on torch, but has ways of its own to take arrays and to leave training mode.
    return module if is_a(module, "torch", "Module") and not is_a(module, "keras") else None


def require_evaluation_mode(module: Any) -> None:
    for name, layer in module.named_modules():
        if layer.training and _trains_differently(layer):
            raise ValueError(
                f"The model's layer {name or type(layer).__name__!r} ({_title(layer)}) is in "
                f"training mode, so its answers are random or depend on their batch. Call "
                f"model.eval() first. To explain the mean of Monte Carlo dropout, pass noisy=True."
            )


def _title(layer: Any) -> str:
    return str(getattr(layer, "original_name", type(layer).__name__))  # TorchScript's own first


def _trains_differently(layer: Any) -> bool:
    titles = " ".join([_title(layer), *(kind.__name__ for kind in type(layer).__mro__)])
    if next(layer.children(), None) is None and "Dropout" in titles:
        return bool(getattr(layer, "p", 1) > 0)
    if is_a(layer, "torch", "RNNBase"):
        return bool(layer.dropout > 0 and layer.num_layers > 1)
    if is_a(layer, "torch", "MultiheadAttention"):
        return bool(layer.dropout > 0)
    return is_a(layer, "torch", "_BatchNorm", "RReLU") or _title(layer).startswith("BatchNorm")


class TorchCaller:
    """Calls a module, or a function of tensors.

    Some modules convert numpy arrays themselves, and some functions differentiate inside. Neither
    declares it, so the first call finds out.
    """

    def __init__(self, module: Any) -> None:
        self.module = module
        self._tensors, self._autograd, self._has_answered = True, False, False

    def __call__(self, function: Function, batch: Any) -> Any:
        try:
            returned = self._call(function, batch, self._tensors, self._autograd)
        except (TypeError, AttributeError, IndexError, RuntimeError) as error:
            autograd = isinstance(error, RuntimeError)
            if self._has_answered or (autograd and "require grad" not in str(error)):
                raise
            try:
                returned = self._call(function, batch, tensors=autograd, autograd=autograd)
            except Exception:
                raise error from None
            self._tensors = self._autograd = autograd
        self._has_answered = True
        return returned

    def _call(self, function: Function, batch: Any, tensors: bool, autograd: bool) -> Any:
        if tensors and self.module is not None:
            batch = _for_module(self.module, batch)
        elif not tensors and is_a(batch, "torch", "Tensor"):
            batch = batch.cpu().numpy()
        with sys.modules["torch"].set_grad_enabled(autograd):
            return function(batch)


@dataclass(frozen=True)
class ModuleGradient:
    """The gradient of a module's explained outputs, after their link."""

    module: Any
    columns: list[int]
    link: str | None

    def __call__(self, batch: Any) -> Any:
        """(m, cells, outputs). Rows don't interact, so their sum's gradient has each one's."""
        torch, cells = sys.modules["torch"], _for_module(self.module, batch)
        with torch.inference_mode(False), torch.enable_grad():
            cells = cells.detach().clone().requires_grad_(cells.is_floating_point())
            values = self.module(cells)
            values = getattr(values, "logits", values)
            if not (cells.requires_grad and getattr(values, "requires_grad", False)):
                raise TypeError(
                    "gradient=True needs a module that takes floats and returns one tensor that "
                    "autograd can differentiate. Leave out gradient, or pass your own function."
                )
            values = values.reshape(len(cells), -1)[:, self.columns]
            if self.link == "logit":
                values = values.logit(torch.finfo(values.dtype).eps)
            elif self.link == "log":
                values = values.clamp(min=CLIP).log()
            slopes = [
                torch.autograd.grad(total, cells, retain_graph=True)[0] for total in values.sum(0)
            ]
        return torch.stack(slopes, dim=-1).reshape(len(cells), -1, len(slopes))


def _for_module(module: Any, batch: Any) -> Any:
    """A tensor keeps its dtype. numpy's, which nobody chose, give way to the module's."""
    torch = sys.modules["torch"]
    weights = (w for group in (module.parameters(), module.buffers()) for w in group)
    like = next((w for w in weights if w.is_floating_point()), None)
    if isinstance(batch, torch.Tensor):
        return batch if like is None else batch.to(like.device)
    if not isinstance(batch, np.ndarray) and not hasattr(batch, "columns"):
        return batch
    cells = batch if isinstance(batch, np.ndarray) else np.array(batch)
    tensor = torch.from_numpy(cells)
    if like is None:
        return tensor
    embeds = any("Embedding" in _title(layer) for layer in module.modules())
    to_float = cells.dtype.kind in "fb" or (cells.dtype.kind == "i" and not embeds)
    return tensor.to(like.device, like.dtype if to_float else None)
