"""Explain a prediction on a text."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any

from bayeshap._api.slow import for_slow_model
from bayeshap._core.checks import require_few_players
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.text import text_problem
from bayeshap._models.model import Model, Outputs
from bayeshap._result.explanation import Explanation, solved
from bayeshap._stopping.rule import Rule


def explain_text(
    model: Any,
    text: str,
    *,
    tokens: Iterable[Any] | Callable[[str], Iterable[Any]] | None = None,
    mask: str | None = None,
    output: str | int | None = None,
    link: str | None = None,
    budget: int | None = None,
    until: Rule | None = None,
    method: str = "bayes",
    engine: Engine | None = None,
    sampler: str = "active",
    antithetic: bool = True,
    noisy: bool = False,
    seed: int = 0,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Explanation:
    """Shapley values of the words of a text, with credible intervals.

    The options from `output` on are those of `explain`. By default the model gets 64 texts in
    a call, and the budget is 2,048 texts, or 16 for each token if that is more.

    Parameters
    ----------
    model : callable or estimator
        From a list of m strings to scores, (m,) or (m, outputs). A fitted scikit-learn pipeline
        works as it is.
    text : str
        The text to explain.
    tokens : list or callable, optional
        The parts to explain, in order: pieces of the text, or their (start, stop) offsets, or a
        function from the text to either. Whatever lies between them is never removed. By
        default they are the words, numbers and emoji, and punctuation stays.
    mask : str, optional
        What replaces a removed token, such as `"[MASK]"`. By default the token is deleted,
        along with a space before it.

    Returns
    -------
    Explanation
        With `values` of shape (tokens,) or (tokens, outputs), and the tokens as `data`.
        A repeated token is numbered in `feature_names`. `plot.text()` shows the values in place.

    Examples
    --------
    >>> import bayeshap as bs
    >>> model = lambda texts: [t.count("good") * (-1 if "not" in t else 1) for t in texts]
    >>> result = bs.explain_text(model, "not good, not bad")
    >>> result.feature_names
    ['not (1)', 'good', 'not (2)', 'bad']
    >>> result.values[:3].round(3)
    array([-0.333, -0.333, -0.333])
    """
    settings = Settings(budget, until, method, engine, sampler, seed, antithetic, noisy)
    execution = Execution(batch_size, n_jobs, progress, checkpoint)
    asked = Model(model, Outputs(output, link))
    problem = text_problem(text, tokens, mask)
    require_few_players(len(problem.names))
    settings = for_slow_model(settings, len(problem.names))
    return solved(problem, asked, settings, execution)
