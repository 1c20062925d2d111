"""What the trees' kernels share: inlining, and the two bit operations that numba lacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic

from bayeshap._core.kernels import kernel as kernel

F = TypeVar("F", bound=Callable[..., Any])


def inlined(function: F) -> F:
    """A part of a kernel, which makes no array. So it need not count references to those that it
    is passed, which would take longer than its work. Only kernels can call it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(F, numba.njit(_nrt=False, forceinline=True, **options)(function))


def _count_ones(context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


def _lowest_one(context: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.boolean, False))

    return word(word), build


count_ones: Callable[[Any], int] = intrinsic(_count_ones)
lowest_one: Callable[[Any], int] = intrinsic(_lowest_one)  # its position; the word's size for 0
