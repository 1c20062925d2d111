"""One BLAS thread for the library's own linear algebra, and the user's setting for the model.

The matrices are small, so more threads only wait for each other. They also change the rounding,
and a worker's answers would then differ from the serial ones.
"""

from __future__ import annotations

import sys
import threading
from typing import Any


class _OneThread:
    """The setting is the process's: the first thread in changes it, the last out restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside: set[int] = set()  # a set, so that Ctrl-C can't leave a count wrong for good
        self._libraries: list[Any] = []
        self._modules = 0
        self._before: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            self._inside.add(threading.get_ident())
            if self._before:
                return
            if self._modules != len(sys.modules):  # an import may have loaded another library
                self._libraries = _process_wide_libraries()
                self._modules = len(sys.modules)
            counts = [(library, library.num_threads) for library in self._libraries]
            self._before = [(library, count) for library, count in counts if count != 1]
            for library, _ in self._before:
                library.set_num_threads(1)

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside.discard(threading.get_ident())
            if not self._inside:
                for library, count in self._before:
                    library.set_num_threads(count)
                self._before = []


def _process_wide_libraries() -> list[Any]:
    """OpenBLAS with its own threads, as in numpy's and scipy's wheels.

    Other libraries may keep a setting for each thread, which no other thread could restore.
    """
    from threadpoolctl import ThreadpoolController

    return [
        library
        for library in ThreadpoolController().select(internal_api="openblas").lib_controllers
        if library.threading_layer == "pthreads"
    ]


one_thread = _OneThread()
