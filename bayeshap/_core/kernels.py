"""How kernels are compiled, and cached on disk."""

from __future__ import annotations

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compiled at its first call, and cached on disk where numba finds a folder to write in."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        # numba notices a change only in the kernel's own file, but it also compiles in functions,
        # constants and tuples from other files. It names the cache after the function.
        function.__qualname__ += "_" + _digest(function.__module__)
        return cast(F, numba.njit(cache=True, **options)(function))
    except (RuntimeError, OSError):  # no folder to write in, or an install without sources
        return cast(F, numba.njit(**options)(function))


@cache
def _digest(module: str) -> str:
    """A hash of the module's source and of every module of this package that it imports from."""
    modules, digest = [module], hashlib.sha256()
    for name in modules:  # which grows
        source = inspect.getsource(sys.modules[name])
        digest.update(source.encode())
        imported = re.findall(r"^from (bayeshap[\w.]*) import", source, re.MULTILINE)
        modules += [other for other in dict.fromkeys(imported) if other not in modules]
    return digest.hexdigest()[:12]
