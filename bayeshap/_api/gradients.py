"""Gradients of JAX models, in the form that `explain` takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from bayeshap._core.checks import one_of
from bayeshap._core.types import Floats


def jax_gradient(
    model: Callable[[Any], Any], *, output: int | None = None, link: str | None = None
) -> Callable[[Any], Floats]:
    """The gradient of a JAX model, to pass as ``explain(..., gradient=...)``.

    It is compiled, and runs at the precision that JAX is set to.

    Parameters
    ----------
    model : callable
        A JAX function from (m, columns) to (m,) or (m, outputs) that treats each row by itself.
    output : int, optional
        The one output to differentiate, which is quicker. All of them by default.
    link : {"logit"}, optional
        The link that `explain` is given, if any.

    Returns
    -------
    callable
        From (m, columns) to (m, columns) or, with several outputs, to (m, columns, outputs).

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> gradient = jax_gradient(lambda x: x[:, 0] * jnp.exp(x[:, 1]))
    >>> gradient([[3.0, 0.0]])
    array([[1., 3.]])
    """
    if not callable(model):
        raise TypeError(f"model must be a JAX function of a batch, not {type(model).__name__}.")
    if output is not None and (
        isinstance(output, bool) or not isinstance(output, int | np.integer)
    ):
        raise TypeError(f"output must be a position among the model's outputs, not {output!r}.")
    one_of("link", link, (None, "identity", "logit"))
    try:
        import jax  # noqa: F401
    except ImportError as error:
        raise ImportError("jax_gradient needs JAX: pip install 'bayeshap[networks]'.") from error
    return _JaxGradient(model, output, link == "logit")


class _JaxGradient:
    """A class, so that it can be sent to workers, which compile it again."""

    def __init__(self, model: Callable[[Any], Any], output: int | None, logit: bool) -> None:
        self.model, self.output, self.logit = model, output, logit
        self._compiled: Callable[[Any], Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.output, self.logit)

    def __call__(self, batch: Any) -> Floats:
        import jax

        if self._compiled is None:
            self._compiled = jax.jit(self._slopes)
        cells = np.asarray(batch, float)
        # Each new length is compiled afresh, so lengths are rounded up to a power of two.
        padding = (1 << (len(cells) - 1).bit_length()) - len(cells)
        try:
            found = self._compiled(np.pad(cells, ((0, padding), (0, 0)), mode="edge"))
        except jax.errors.JAXTypeError as error:
            raise TypeError(
                "JAX can't differentiate this model. Write it with jax.numpy, on an array, or "
                "pass a gradient function of your own."
            ) from error
        slopes = np.asarray(found, float)[: len(cells)]
        return slopes[..., 0] if slopes.shape[2] == 1 else slopes

    def _slopes(self, cells: Any) -> Any:
        import jax
        import jax.numpy as jnp

        def sums(cells: Any) -> Any:
            """Rows don't interact, so the derivative of their sum holds each one's gradient."""
            values = self.model(cells).reshape(len(cells), -1)
            if self.output is not None:
                if not -values.shape[1] <= self.output < values.shape[1]:
                    raise ValueError(
                        f"output={self.output} is out of range: the model has "
                        f"{values.shape[1]} outputs."
                    )
                values = values[:, self.output, None]
            if self.logit:
                edge = jnp.spacing(jnp.ones((), values.dtype))
                values = jax.scipy.special.logit(jnp.clip(values, edge, 1 - edge))
            return values.sum(axis=0)

        return jnp.moveaxis(jax.jacrev(sums)(cells), 0, -1)
