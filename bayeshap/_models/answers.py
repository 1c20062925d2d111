"""From whatever a model returns to floats of shape (inputs, outputs), and their names."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from bayeshap._core.checks import listing
from bayeshap._core.types import Floats, Ints
from bayeshap._models.estimators import is_a
from bayeshap._models.hugging_face import scores_by_label

USE_SCORES = (
    "Explain a score: pass the estimator's predict_proba or decision_function, or link='margin'."
)
_LABEL_KEY = re.compile(r"(labels?|class(es)?|clusters?)(_?ids?)?$", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"too (long|many tokens)|max\w*[ _-]*(\w+[ _])?(length|len\b|tokens)|context (length|window)"
    r"|size of (the )?tensor|index out of range in self|out of bounds for dimension",
    re.IGNORECASE,
)
_KEPT = "_bayeshap_kept"


@dataclass(frozen=True)
class Reply:
    values: Floats  # (inputs, outputs)
    names: tuple[str, ...] | None = None  # where the answer names its outputs
    by_head: bool = False  # it came as one array for each output, not for each input
    numbered: bool = False  # its names are classes that are whole numbers, as in ONNX's mappings

    @property
    def by_name(self) -> bool:
        """Whether keys or columns tell which axis holds the outputs."""
        return self.names is not None and not self.by_head and not self.names[0].isdigit()


def read_reply(returned: Any, size: int) -> Reply:
    if not hasattr(returned, "shape") and hasattr(returned, "logits"):
        returned = returned.logits
    elif isinstance(returned, tuple) and hasattr(returned, "_fields"):
        returned = dict(zip(returned._fields, returned, strict=True))
    elif isinstance(returned, Mapping) and "logits" in returned:
        returned = returned["logits"]
    elif is_a(returned, "pyarrow", "Table", "RecordBatch"):
        return Reply(as_floats(np.asarray(returned), size), tuple(returned.column_names))
    if isinstance(returned, Mapping):
        alone = size == 1 and "scores" in returned
        return _records([returned], size) if alone else _named_heads(returned, size)
    if isinstance(returned, list | tuple) and returned:
        if scores_by_label(returned[0]) is not None:
            return _records(returned, size)
        if _are_heads(returned, size):
            return _heads(returned, size)
        if hasattr(returned[0], "detach"):
            returned = [_array(row) for row in returned]
    values, columns = as_floats(returned, size), getattr(returned, "columns", None)
    return Reply(values, None if columns is None else tuple(map(str, columns)))


def as_floats(returned: Any, size: int, what: str = "model") -> Floats:
    """(size, outputs) floats from a numpy, pandas, polars, JAX or torch value, or a list."""
    dtypes = returned.dtypes if hasattr(returned, "columns") else [getattr(returned, "dtype", None)]
    if any(is_a(dtype, "pandas", "CategoricalDtype") for dtype in dtypes):
        raise ValueError(f"The {what} returned categories, which are labels. {USE_SCORES}")
    try:
        values = _array(returned)
    except ValueError as error:
        raise ValueError(f"The {what} must return one array of numbers: {error}") from error
    if values.ndim == 0 and values.dtype.kind == "O" and returned is not None:
        raise ValueError(
            f"The {what} returned a {type(returned).__name__}, which is not an array. Wrap it in "
            f"a function that returns the numbers to explain."
        )
    if size == 1 and values.ndim < 2 and returned is not None:  # a model that squeezes its answer
        values = values.reshape(1, -1)
    if values.ndim not in (1, 2) or len(values) != size or values.size == 0:
        found = f"shape {values.shape}" if values.ndim else repr(returned)
        raise ValueError(
            f"The {what} returned {found} for a batch of {size} inputs. It must return one value "
            f"for each: an array of length {size}, with shape ({size},) or ({size}, outputs)."
            + " Wrap it in a function that picks or flattens its outputs." * (values.ndim > 2)
            + " Transpose it, if it has a row for each output." * (values.shape[1:] == (size,))
        )
    if values.dtype.kind == "O" and not any(isinstance(v, str | bytes) for v in values.flat):
        values = np.array([_number(v, what) for v in values.flat]).reshape(values.shape)
    if values.dtype.kind in "Mmc" or values.dtype.names:
        raise ValueError(f"The {what} returned {values.dtype} values. It must return real numbers.")
    if values.dtype.kind in "OUST":
        cells = np.asarray(returned, object) if isinstance(returned, list | tuple) else values
        label = next(v for v in cells.ravel().tolist() if isinstance(v, str | bytes))
        raise ValueError(
            f"The {what} returned labels such as {label!r}, not real numbers. {USE_SCORES}"
        )
    floats: Floats = values.astype(float, copy=False).reshape(size, -1)
    return floats


def _array(returned: Any) -> Any:
    if hasattr(returned, "columns"):  # a frame's columns are its attributes too
        return np.asarray(returned)
    if hasattr(returned, "detach"):  # torch. Not every device has float64.
        return returned.detach().cpu().double().numpy()
    if hasattr(returned, "toarray"):  # scipy.sparse
        return returned.toarray()
    if isinstance(returned, np.ma.MaskedArray):
        return np.ma.filled(returned.astype(float), np.nan)
    return np.asarray(returned)


def _number(value: Any, what: str) -> float:
    """NaN for None or pandas.NA, which the check of finite answers then reports."""
    if value is None or is_a(value, "pandas", "NAType"):
        return np.nan
    try:
        return float(value)
    except TypeError:
        raise ValueError(
            f"The {what} returned a {type(value).__name__} for each input, not a number. Wrap it "
            f"in a function that returns the numbers to explain."
        ) from None


def _are_heads(parts: Sequence[Any], size: int) -> bool:
    """Whether there is an array for each output, as from Keras, and not one for each input."""
    if len(parts) > 1 and any(map(_is_records, parts)) and hasattr(parts[0], "shape"):
        return True  # as from ONNX: the labels, and a mapping of scores for each input
    shapes = [tuple(getattr(part, "shape", ())) for part in parts]  # a plain list is a row
    if len(parts) != size:
        return any(shape[:1] == (size,) for shape in shapes)
    if not all(shape[:1] == (size,) for shape in shapes):
        return False
    # A square answer fits both readings. Take the likelier; `Model` checks on another batch size.
    return isinstance(parts, tuple) or any(len(shape) > 1 for shape in shapes)


def _heads(parts: Sequence[Any], size: int) -> Reply:
    shapes = [tuple(getattr(part, "shape", ())) for part in parts]
    advice = _advice_to_pick(dict(enumerate(parts)), size)
    wide = any(shape[1:] > (1,) for shape in shapes) or any(map(_is_records, parts))
    if wide and any(map(_is_labels, parts)):
        raise ValueError(
            f"The model returned a {type(parts).__name__} with whole numbers or text beside "
            f"scores, which look like labels. {advice}"
        )
    if not all(shape[:1] == (size,) and len(shape) <= 2 for shape in shapes):
        found = ", ".join(str(s or type(p).__name__) for s, p in zip(shapes, parts, strict=True))
        raise ValueError(
            f"The model returned a {type(parts).__name__} of parts with the shapes {found}, for a "
            f"batch of {size} inputs. {advice}"
        )
    heads = [as_floats(part, size) for part in parts]
    names = tuple(
        f"{number}[{place}]" if head.shape[1] > 1 else str(number)
        for number, head in enumerate(heads)
        for place in range(head.shape[1])
    )
    return Reply(np.hstack(heads), names if len(heads) > 1 else None, by_head=len(heads) > 1)


def _named_heads(heads: Mapping[Any, Any], size: int) -> Reply:
    shapes = set(map(_shape, heads.values()))
    columns = {(size,), (size, 1)} | ({()} if size == 1 else set())
    if not heads or not shapes <= columns or _holds_labels(heads):
        raise ValueError(
            f"The model returned a mapping with the keys {listing(heads)}, which are not one "
            f"score each. {_advice_to_pick(heads, size)}"
        )
    values = np.hstack([as_floats(head, size) for head in heads.values()])
    return Reply(values, tuple(map(str, heads)))


def _records(answers: Sequence[Any], size: int) -> Reply:
    """A mapping for each input."""
    records = [scores_by_label(answer) or {} for answer in answers]
    keys = list(records[0])
    if any(record.keys() != records[0].keys() for record in records):
        raise ValueError(
            "The model returned other labels for some inputs than for others. It must score every "
            "label each time: pass a pipeline itself, or call it with top_k=None."
        )
    cells = [[record[key] for key in keys] for record in records]
    nested = any(isinstance(cell, str | Mapping) or _shape(cell) for cell in cells[0])
    if nested or _holds_labels({key: cell for key, cell in records[0].items() if _is_whole(cell)}):
        raise ValueError(
            f"The model returned a mapping for each input, with the keys {listing(keys)}, which "
            f"are not one score each. Wrap it in a function that returns the numbers to explain."
        )
    numbered = all(isinstance(key, Integral) and not isinstance(key, bool) for key in keys)
    return Reply(as_floats(cells, size), tuple(map(str, keys)), numbered=numbered)


def _advice_to_pick(parts: Mapping[Any, Any], size: int) -> str:
    """Points to the first part that has scores for each input, and so never to labels."""
    advice = "Wrap it in a function that returns the one array of scores to explain"
    for key, part in parts.items():
        shape = _shape(part)
        is_scores = shape[:1] == (size,) and len(shape) <= 2 and not _is_labels(part)
        if is_scores and not _LABEL_KEY.search(str(key)):
            return f"{advice}, such as lambda x: model(x)[{key!r}]."
    return f"{advice}."


def _is_records(part: Any) -> bool:
    return isinstance(part, list) and bool(part) and isinstance(part[0], Mapping)


def _is_labels(part: Any) -> bool:
    """Whether it holds whole numbers, truth values or text."""
    if isinstance(part, list | tuple):
        return bool(part) and _is_labels(part[0])
    kind = getattr(getattr(part, "dtype", None), "kind", "f")
    return isinstance(part, str) or _is_whole(part) or kind in "bOSTU"


def _holds_labels(parts: Mapping[Any, Any]) -> bool:
    """Whether a key is a word such as "label", or ends in one and holds whole numbers."""
    return any(
        _LABEL_KEY.match(str(key)) or (_LABEL_KEY.search(str(key)) and _is_whole(part))
        for key, part in parts.items()
    )


def _is_whole(part: Any) -> bool:
    """Whether it has an integer type. Values are not looked at, so every batch is judged alike."""
    return isinstance(part, Integral) or "int" in str(getattr(part, "dtype", "")).lower()


def _shape(part: Any) -> tuple[int, ...]:
    if isinstance(part, list | tuple):  # which may be ragged
        return (len(part), *(_shape(part[0]) if part else ()))
    return tuple(getattr(part, "shape", ()))


def read_keeping_the_rest(read: Callable[[Any, int], Floats], returned: Any, size: int) -> Floats:
    """`read(returned, size)`.

    If that raises a ValueError, the answers that can be read one at a time are attached to the
    error, so that a few bad answers don't lose a costly batch. `kept_by` takes them out.
    """
    try:
        return read(returned, size)
    except ValueError as error:
        good = {}
        with suppress(TypeError, KeyError):  # it has no rows to take
            for row in range(size) if len(returned) == size else ():
                with suppress(ValueError):
                    if np.isfinite(values := read(returned[row : row + 1], 1)).all():
                        good[row] = values
        # Where most are bad, the model is at fault, and its other answers are not to be kept.
        if 2 * len(good) > size:
            setattr(error, _KEPT, [(np.array(list(good)), np.concatenate(list(good.values())))])
        raise


def kept_by(error: ValueError) -> list[tuple[Ints, Floats]]:
    """The rows that could be read and their answers, if there are any."""
    kept: list[tuple[Ints, Floats]] = vars(error).pop(_KEPT, [])
    return kept


@contextmanager
def noting_texts(batch: Any) -> Iterator[None]:
    """Adds the remedy to a model's own error on texts that are too long, or empty."""
    try:
        yield
    except Exception as error:
        inputs = batch if isinstance(batch, list) else ()
        texts = [one[-1] if isinstance(one, tuple) else one for one in inputs]  # after any query
        texts = [text for text in texts if isinstance(text, str)]
        if texts and _TOO_LONG.search(str(error)):
            _note(
                error,
                f"The longest text that the model was given has {max(map(len, texts)):,} "
                f"characters, and may be too long for it. Cut the text to what the model can "
                f"read before you explain it. Truncation inside the model would let later words "
                f"in as others are removed.",
            )
        elif not all(text.strip() for text in texts):
            _note(
                error,
                "The model was given an empty text, which is what is left when every token is "
                "removed. If it refuses those, pass mask= to replace removed tokens, or wrap it "
                "in a function that gives an empty text a score.",
            )
        raise


def _note(error: Exception, note: str) -> None:
    if note not in getattr(error, "__notes__", ()):
        with suppress(AttributeError):  # a frozen exception
            error.add_note(note)
