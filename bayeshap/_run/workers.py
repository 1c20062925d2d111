"""Groups of rows on joblib's workers, or on the cluster behind its Dask backend."""

from __future__ import annotations

import os
import sys
import threading
import uuid
import warnings
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Any

import numpy as np

from bayeshap._core.nested import find
from bayeshap._core.query import UserFunction, by_value, from_value
from bayeshap._core.run import Run
from bayeshap._run.evaluate import Evaluator
from bayeshap._run.loop import loop
from bayeshap._run.portable import pack_error, unpack_error
from bayeshap._run.record import Record

MOST_DEATHS = 3  # in a row, with no group finished in between
Group = dict[int, Run]


@dataclass(frozen=True)
class Outcome:
    runs: Group
    clipped: bool = False
    warned: tuple[tuple[type[Warning], str], ...] = ()
    error: BaseException | bytes | None = None  # packed, unless the worker is a thread


def count_workers(n_jobs: int | None) -> int:
    """As joblib counts them, so None means 1 unless `joblib.parallel_config` says otherwise."""
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return 1
    import joblib

    return int(joblib.effective_n_jobs(n_jobs))


def share_out(
    record: Record,
    groups: list[Group],
    evaluator: Evaluator,
    workers: int,
    take: Callable[[Group], None],
) -> None:
    """Run the loop on each group, and `take` it when it is back. `groups` is used up."""
    from joblib.parallel import get_active_backend

    backend, _ = get_active_backend()
    job = (replace(record, runs=()), replace(evaluator, tick=None))
    payload = job if getattr(backend, "uses_threads", False) else _pack(job)
    send = _through_dask if hasattr(backend, "client") else _through_joblib
    address = (os.getpid(), uuid.uuid4().hex)
    waiting = {min(group): group for group in groups}
    groups.clear()
    errors: list[BaseException] = []
    warned: set[tuple[type[Warning], str]] = set()
    deaths = 0
    while waiting and not errors:
        # After an error no group is started, and those under way may bring their work home.
        queue = takewhile(lambda group: not errors, map(waiting.__getitem__, list(waiting)))
        outcomes = send(backend, workers, address, payload, queue)
        try:
            for outcome in outcomes:
                del waiting[min(outcome.runs)]
                take(outcome.runs)
                deaths = 0
                evaluator.model.clipped |= outcome.clipped
                if (error := outcome.error) is not None:
                    errors.append(unpack_error(error) if isinstance(error, bytes) else error)
                for category, text in outcome.warned:
                    if (category, text) not in warned:
                        warned.add((category, text))
                        warnings.warn(text, category, stacklevel=2)
        except BrokenExecutor:
            deaths += 1
            if deaths == MOST_DEATHS:
                raise
        except BaseException as stop:
            outcomes.throw(stop)  # so that joblib stops the workers now, and warns of nothing
    if errors:
        raise errors[0]


def _pack(job: tuple[Record, Evaluator]) -> Any:
    """The model and the data, pickled once. As an array, joblib shares it between workers."""
    try:
        for given in find((job[0].problem, job[0].settings), UserFunction):
            by_value(given.function)  # it would otherwise be left out
        return np.frombuffer(by_value(job), np.uint8)
    except Exception as error:
        raise TypeError(
            f"The model and your other functions must be pickled to reach the workers, and can't "
            f"be: {error}. Use n_jobs=1, or threads: joblib.parallel_config(backend='threading')."
        ) from error


def _through_joblib(
    backend: Any, workers: int, address: tuple[int, str], payload: Any, groups: Iterable[Group]
) -> Generator[Outcome, None, None]:
    from joblib import Parallel, delayed

    calls = (delayed(_work)(address, payload, group) for group in groups)
    if backend.supports_return_generator:
        yield from Parallel(
            workers, return_as="generator_unordered", batch_size=1, pre_dispatch=workers
        )(calls)
        return
    with Parallel(workers, batch_size=1) as parallel:
        while wave := list(islice(calls, 4 * workers)):
            yield from parallel(wave)


def _through_dask(
    backend: Any, workers: int, address: tuple[int, str], payload: Any, groups: Iterable[Group]
) -> Generator[Outcome, None, None]:
    """Straight to the backend's client.

    joblib would scatter the payload, which is then lost with the worker that holds it, and it
    waits for ever on a task that Dask has given up. The result of a task can be made again.
    """
    import dask
    from distributed import as_completed

    client, options = backend.client, {**backend.submit_kwargs, "pure": False}
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        held = client.submit(np.asarray, payload, pure=False)
    futures = (client.submit(_work, address, held, _Sealed(group), **options) for group in groups)
    under_way = as_completed(list(islice(futures, workers + 1)), loop=client.loop)
    with backend.retrieval_context():
        for future in under_way:
            yield future.result()
            under_way.update(list(islice(futures, 1)))


class _Sealed(dict[int, Run]):
    """A group that Dask passes on as it is. It would search a plain dict for tasks."""


_unpacked: dict[tuple[int, str], tuple[Record, Evaluator]] = {}  # a worker's last jobs
_unpacking = threading.Lock()


def _unpack(address: tuple[int, str], payload: Any) -> tuple[Record, Evaluator]:
    if isinstance(payload, tuple):
        return payload
    with _unpacking:
        if address not in _unpacked:
            for old in list(_unpacked)[:-1]:
                del _unpacked[old]
            _unpacked[address] = from_value(payload)
        return _unpacked[address]


def _work(address: tuple[int, str], payload: Any, group: Group) -> Outcome:
    runs, clipped, error = dict(group), False, None
    away = os.getpid() != address[0]
    # Catching warnings is safe only where no other thread does.
    catch = away and threading.current_thread() is threading.main_thread()
    with warnings.catch_warnings(record=True) if catch else nullcontext() as caught:
        try:
            record, evaluator = _unpack(address, payload)
            loop(record, runs, evaluator)
            clipped = evaluator.model.clipped
        except BaseException as raised:
            error = raised if isinstance(payload, tuple) else pack_error(raised)
    warned = tuple(dict.fromkeys((one.category, str(one.message)) for one in caught or ()))
    return Outcome(runs, clipped, warned, error)
