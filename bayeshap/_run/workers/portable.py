"""Bringing an exception home from a worker, with its type and its traceback."""

from __future__ import annotations

import traceback
from contextlib import suppress

from bayeshap._core.query import by_value, from_value


def pack_error(error: BaseException) -> bytes:
    note = "In a worker:\n" + "".join(traceback.format_exception(error)).rstrip()
    kind = type(error)
    # Many exceptions take other arguments than they keep, or keep what can't be pickled.
    for form in (error, (kind, error.args, vars(error)), (kind, (str(error),), {})):
        with suppress(Exception):
            data = by_value((form, note))
            if str(unpack_error(data)) == str(error):
                return data
    return by_value((RuntimeError(f"{kind.__name__}: {error}"), note))


def unpack_error(data: bytes) -> BaseException:
    form, note = from_value(data)
    error: BaseException
    if isinstance(form, BaseException):
        error = form
    else:
        kind, args, state = form
        error = kind.__new__(kind)
        error.args = args
        vars(error).update(state)
    error.add_note(note)
    return error
