"""Other libraries' settings that change a model's answers, and that a new thread does not get."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class ThreadState:
    """Only what differs from the defaults, so that a worker imports no library for nothing."""

    sklearn: dict[str, Any]
    x64: bool | None = None  # JAX's, where it is loaded
    matmul_precision: str | None = None

    @classmethod
    def here(cls) -> Self:
        changed = {}
        if sklearn := sys.modules.get("sklearn"):
            with ThreadPoolExecutor(1) as new_thread:
                defaults = new_thread.submit(sklearn.get_config).result()
            changed = {key: to for key, to in sklearn.get_config().items() if to != defaults[key]}
        if jax := sys.modules.get("jax"):
            return cls(changed, jax.config.jax_enable_x64, jax.config.jax_default_matmul_precision)
        return cls(changed)

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.sklearn:
                import sklearn

                stack.enter_context(sklearn.config_context(**self.sklearn))
            if self.x64 or self.matmul_precision or (self.x64 is False and "jax" in sys.modules):
                import jax

                # Before 0.8, the context manager was experimental.
                home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental
                stack.enter_context(home.enable_x64(self.x64))
                stack.enter_context(jax.default_matmul_precision(self.matmul_precision))
            yield
