"""Read a saved result."""

from __future__ import annotations

import os

from bayeshap._io.results import read
from bayeshap._result.explanation import Explanation


def load(path: str | os.PathLike[str]) -> Explanation:
    """The result that `Explanation.save` wrote, in this or any earlier release.

    Nothing in the file is unpickled or run.

    Parameters
    ----------
    path : path
        The file.

    Returns
    -------
    Explanation
        `refine` can go on with it, unless it was saved with `evidence=False`.

    Raises
    ------
    ValueError
        If the file is damaged, is not a saved result, or needs a newer bayeshap.

    Examples
    --------
    >>> import tempfile
    >>> import bayeshap as bs
    >>> game = lambda s: s.sum(axis=1) ** 3 * s[:, 0]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bs.explain_game(game, 10, budget=100).save(f"{folder}/game.bayeshap")
    ...     result = bs.load(f"{folder}/game.bayeshap")
    >>> result.refine(game, budget=2**10).stop_reason
    'exact'
    """
    record, one_row = read(path)
    return Explanation(record, one_row=one_row)
