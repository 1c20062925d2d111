"""How the kernels are compiled, and the two bit operations that numba lacks."""

from __future__ import annotations

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compiled at its first call, and cached on disk where numba finds a folder to write in."""
    options = {"nogil": True, "error_model": "numpy"}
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


def inlined(function: F) -> F:
    """A part of a kernel. A call would count references to every array that it is passed."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def _count_ones(context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


def _lowest_one(context: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.boolean, False))

    return word(word), build


count_ones: Callable[[Any], int] = intrinsic(_count_ones)
lowest_one: Callable[[Any], int] = intrinsic(_lowest_one)  # its position; the word's size for 0
