"""Jobs on joblib's workers, or on the cluster behind its Dask backend."""

from __future__ import annotations

import gc
import os
import sys
import threading
import traceback
import uuid
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from bayeshap._core.query import by_value, from_value
from bayeshap._models.thread_state import ThreadState

MOST_DEATHS = 3  # in a row, with no job finished in between

# Called with the payload, a job stores its work in itself. It comes back even if it raises.
Job = TypeVar("Job", bound=Callable[[Any], None])


class NotPortable(TypeError):
    def __str__(self) -> str:
        return (
            f"The model and your other functions must be pickled to reach the workers, and can't "
            f"be: {self.args[0]}. Use n_jobs=1, or threads: "
            f"joblib.parallel_config(backend='threading')."
        )


@dataclass(frozen=True)
class Caller:
    process: int
    call: str  # under which a worker keeps the unpickled payload
    state: ThreadState


@dataclass(frozen=True)
class Outcome:
    number: int
    job: Any
    warned: tuple[tuple[type[Warning], str], ...]
    error: BaseException | bytes | None  # packed, unless the worker is a thread


def count_workers(n_jobs: int | None) -> int:
    """As joblib counts them, so None means 1 unless `joblib.parallel_config` says otherwise."""
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return 1
    import joblib

    return int(joblib.effective_n_jobs(n_jobs))


class Workers:
    """The workers of one call. The payload is pickled once, and each worker unpickles it once.

    `needed` has the user's functions. A payload's pickle silently leaves out any that can't be
    pickled, so they are tried by themselves first.
    """

    def __init__(self, count: int, payload: tuple[Any, ...], needed: Iterable[Any] = ()) -> None:
        from joblib.parallel import get_active_backend

        self.count, self._payload, self._needed = count, payload, needed
        self.portable = True  # until the payload turns out not to be
        self._backend = get_active_backend()[0]
        self._caller = Caller(os.getpid(), uuid.uuid4().hex, ThreadState.here())
        self._warned: set[tuple[type[Warning], str]] = set()

    def run(self, jobs: Iterable[Job], take: Callable[[Job], None]) -> None:
        """`take` each job as it comes back, in any order. They are made only when they are due.

        After an error no job is started, and it is raised once those under way are back.
        """
        numbered, errors, deaths = enumerate(jobs), list[BaseException](), 0
        under_way: dict[int, Job] = {}

        def due() -> Iterator[tuple[int, Job]]:
            queue = chain(list(under_way.items()), numbered)
            while not errors and (item := next(queue, None)):
                under_way[item[0]] = item[1]
                yield item

        send = self._through_dask if hasattr(self._backend, "client") else self._through_joblib
        while True:
            outcomes = send(due())
            try:
                for outcome in outcomes:
                    del under_way[outcome.number]
                    deaths = 0
                    self._warn_once(outcome.warned)
                    if (error := outcome.error) is not None:
                        errors.append(_unpacked(error) if isinstance(error, bytes) else error)
                    try:
                        take(outcome.job)
                    except Exception as refusal:
                        errors.append(refusal)
                break
            except BrokenExecutor:
                deaths += 1
                if deaths == MOST_DEATHS:
                    raise
            except BaseException as stop:
                outcomes.throw(stop)  # so that joblib stops the workers now, and warns of nothing
        if errors:
            raise errors[0]

    def _warn_once(self, warned: Iterable[tuple[type[Warning], str]]) -> None:
        for category, text in warned:
            if (category, text) not in self._warned:
                self._warned.add((category, text))
                warnings.warn(text, category, stacklevel=2)

    @cached_property
    def _sent(self) -> Any:
        """The pickle is an array, which joblib shares between workers and Dask keeps for them."""
        if getattr(self._backend, "uses_threads", False):
            return self._payload
        try:
            by_value(list(self._needed))
            pickled = np.frombuffer(by_value(self._payload), np.uint8)
        except Exception as error:
            raise NotPortable(str(error)) from error
        if not hasattr(self._backend, "client"):
            return pickled
        import dask

        # Scattered data is lost with the worker that holds it. A task's result is made again.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self._backend.client.submit(np.asarray, pickled, pure=False)

    def _through_joblib(self, jobs: Iterator[tuple[int, Job]]) -> Generator[Outcome, None, None]:
        from joblib import Parallel, delayed

        sent = self._sent
        calls = (delayed(_work)(self._caller, sent, *item) for item in jobs)
        if self._backend.supports_return_generator:
            yield from Parallel(
                self.count, return_as="generator_unordered", batch_size=1, pre_dispatch=self.count
            )(calls)
            return
        with Parallel(self.count, batch_size=1) as parallel:
            while wave := list(islice(calls, 4 * self.count)):
                yield from parallel(wave)

    def _through_dask(self, jobs: Iterator[tuple[int, Job]]) -> Generator[Outcome, None, None]:
        """Straight to the client, since joblib waits for ever on a task that Dask has given up."""
        from distributed import as_completed

        client, options = self._backend.client, {**self._backend.submit_kwargs, "pure": False}
        sent = self._sent
        futures = (client.submit(_work, self._caller, sent, *item, **options) for item in jobs)
        under_way = as_completed(list(islice(futures, self.count + 1)), loop=client.loop)
        with self._backend.retrieval_context():
            for future in under_way:
                yield future.result()
                under_way.update(list(islice(futures, 1)))


_unpickled: dict[str, tuple[Any, ...]] = {}  # in a worker: the payloads of the last two calls
_unpickling = threading.Lock()


def _payload(call: str, sent: Any, own_process: bool) -> tuple[Any, ...]:
    if isinstance(sent, tuple):
        return sent
    with _unpickling:
        if call not in _unpickled:
            for old in list(_unpickled)[:-1]:
                del _unpickled[old]
            try:
                with _spared_collection() if own_process else nullcontext():
                    _unpickled[call] = from_value(sent)
            except Exception as error:
                raise NotPortable(str(error)) from error
        return _unpickled[call]


@contextmanager
def _spared_collection() -> Iterator[None]:
    """A payload imports its libraries. The garbage collector would scan their objects again and
    again: during the imports, and then every second, when loky runs it."""
    gc.unfreeze()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _work(caller: Caller, sent: Any, number: int, job: Callable[[Any], None]) -> Outcome:
    error = None
    alone = os.getpid() != caller.process and threading.current_thread() is threading.main_thread()
    # Catching warnings is safe only where no other thread does.
    with warnings.catch_warnings(record=True) if alone else nullcontext() as caught:
        try:
            with caller.state.applied():
                job(_payload(caller.call, sent, alone))
        except BaseException as raised:
            error = raised if isinstance(sent, tuple) else _packed(raised)
    warned = tuple(dict.fromkeys((one.category, str(one.message)) for one in caught or ()))
    return Outcome(number, job, warned, error)


def _packed(error: BaseException) -> bytes:
    """For the way home from a worker, with the error's type and its traceback."""
    note = "In a worker:\n" + "".join(traceback.format_exception(error)).rstrip()
    kind = type(error)
    # Many exceptions take other arguments than they keep, or keep what can't be pickled.
    for form in (error, (kind, error.args, vars(error)), (kind, (str(error),), {})):
        with suppress(Exception):
            data = by_value((form, note))
            if str(_unpacked(data)) == str(error):
                return data
    return by_value((RuntimeError(f"{kind.__name__}: {error}"), note))


def _unpacked(data: bytes) -> BaseException:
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
