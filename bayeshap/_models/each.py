"""A model made from a function of one input."""

from __future__ import annotations

import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeshap._core.checks import whole
from bayeshap._models.answers import noting_texts
from bayeshap._models.estimators import is_a
from bayeshap._models.thread_state import ThreadState

if TYPE_CHECKING:
    import asyncio

FIRST_WAIT, LONGEST_WAIT = 0.1, 60.0  # seconds; the bound on the wait doubles with each retry
MOST_FAILURES = 3  # in a row, after which the service is taken to be down
_NO_ANSWER = object()


def each(function: Callable[[Any], Any], concurrency: int = 1, retries: int = 0) -> Each:
    """A model made from a function of one input, such as a call to a remote service.

    Each answer is kept as it arrives, in the checkpoint and in a partial result. The error of a
    call that fails for good is raised once the rest of its batch is in, or three in a row fail.

    Parameters
    ----------
    function : callable
        Plain or `async`. From one input to its score, or to a vector or a mapping of scores. An
        input is a coalition, a text, an image or a row: a Series of a pandas frame, or a dict of
        a polars one.
    concurrency : int
        The most calls under way at once, in each process. They run on threads or, if `async`, on
        one event loop of bayeshap's own. So this works in a notebook too.
    retries : int
        How often a call that raises is tried again. The wait is random, under a bound that
        doubles from 0.1 to 60 seconds.

    Returns
    -------
    callable
        A function of a batch, which goes wherever a model goes.

    Examples
    --------
    >>> import bayeshap as bs
    >>> async def rate(text):
    ...     return text.count("good") - text.count("bad")
    >>> bs.explain_text(bs.each(rate, concurrency=8, retries=3), "good bad").values
    array([ 1., -1.])
    """
    if not callable(function):
        raise TypeError(f"each takes a function of one input, not {type(function).__name__}.")
    return Each(function, whole("concurrency", concurrency), whole("retries", retries, least=0))


class Each:
    def __init__(self, function: Callable[[Any], Any], concurrency: int, retries: int) -> None:
        self.function, self.concurrency, self.retries = function, concurrency, retries
        self._slots = threading.Semaphore(concurrency)  # shared by callers on several threads

    def __reduce__(self) -> tuple[Any, ...]:
        return Each, (self.function, self.concurrency, self.retries)

    def __call__(self, batch: Any) -> Any:
        answers = dict(self.stream(batch))
        return stacked([answers[index] for index in range(len(answers))])

    def stream(self, batch: Any) -> Generator[tuple[int, Any], None, None]:
        """Each input's position in the batch, and its answer, in the order of their arrival."""
        inputs, stop, state = _inputs_of(batch), threading.Event(), ThreadState.here()
        errors, in_a_row = list[Exception](), 0

        def call(one: Any) -> Any:
            nonlocal in_a_row
            if stop.is_set():
                return _NO_ANSWER
            try:
                with state.applied(), noting_texts([one]):
                    answer, in_a_row = self._answer(one, stop), 0
                return answer
            except Exception as error:
                errors.append(error)
                in_a_row += 1
                if in_a_row >= MOST_FAILURES:
                    stop.set()
                return _NO_ANSWER

        threads = ThreadPoolExecutor(self.concurrency, "bayeshap")
        try:
            # One at a time is on the caller's thread, to which the function may be tied.
            arriving: Iterable[tuple[int, Any]] = enumerate(map(call, inputs))
            if self.concurrency > 1:
                futures = {
                    threads.submit(copy_context().run, call, one): index
                    for index, one in enumerate(inputs)
                }
                arriving = ((futures[future], future.result()) for future in as_completed(futures))
            yield from (arrival for arrival in arriving if arrival[1] is not _NO_ANSWER)
        finally:
            stop.set()
            threads.shutdown(wait=False, cancel_futures=True)
        if errors:
            raise errors[0]

    def _answer(self, one: Any, stop: threading.Event) -> Any:
        if not self.retries:
            return self._attempt(one)
        import tenacity

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Exception),
            stop=tenacity.stop_after_attempt(1 + self.retries) | tenacity.stop_when_event_set(stop),
            wait=tenacity.wait_random_exponential(FIRST_WAIT, LONGEST_WAIT),
            sleep=tenacity.sleep_using_event(stop),
            reraise=True,
        )
        return retrying(self._attempt, one)

    def _attempt(self, one: Any) -> Any:
        with self._slots:
            answer = self.function(one)
            return _awaited(answer) if inspect.isawaitable(answer) else answer


def stacked(answers: Sequence[Any]) -> Any:
    """Answers as a model of a batch would give them. A list of arrays could be taken for heads."""
    if not all(hasattr(answer, "shape") or np.isscalar(answer) for answer in answers):
        return list(answers)
    if is_a(answers[0], "pandas", "Series"):
        return [answer.to_dict() for answer in answers]
    arrays = [one.detach().cpu().double() if hasattr(one, "detach") else one for one in answers]
    return np.stack([np.atleast_1d(np.squeeze(np.asarray(array))) for array in arrays])


def _inputs_of(batch: Any) -> list[Any]:
    if is_a(batch, "pandas", "DataFrame"):
        # A row of mixed dtypes would otherwise turn whole numbers into floats.
        cells = batch if batch.dtypes.nunique() == 1 else batch.astype(object)
        return [row for _, row in cells.iterrows()]
    if is_a(batch, "polars", "DataFrame"):
        return list(batch.iter_rows(named=True))
    if hasattr(batch, "tocsr"):
        rows = batch.tocsr()
        return [rows[index : index + 1] for index in range(rows.shape[0])]
    return list(batch)


def _awaited(awaitable: Awaitable[Any]) -> Any:
    import asyncio

    async def wait() -> tuple[Any, BaseException | None]:
        try:
            return await awaitable, None
        except (KeyboardInterrupt, SystemExit) as error:  # which would end the event loop
            return None, error

    with _starting:
        loop = _event_loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(wait(), loop)
    try:
        answer, error = future.result()
    finally:
        future.cancel()
    if error is not None:
        raise error
    return answer


_starting = threading.Lock()


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for the life of each process, since an async client stays bound to its first loop."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="bayeshap-asyncio", daemon=True).start()
    return loop
