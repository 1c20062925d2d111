"""Explain a prediction on a text."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

from bayeshap._api.targets import choose_output
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.settings import Execution, Settings, for_slow_model
from bayeshap._games.text import text_problem
from bayeshap._models.hugging_face import require_scores_of_texts
from bayeshap._models.model import Model, Outputs
from bayeshap._models.targets import one_target_each
from bayeshap._result.explanation import solved
from bayeshap._run.long_wait import in_parts
from bayeshap._stopping.rule import Rule


def explain_text(
    model: Any,
    text: str | Iterable[str],
    *,
    tokens: str | Iterable[Any] | Callable[[str], Iterable[Any]] | None = None,
    mask: str | None = None,
    query: str | None = None,
    output: str | int | Sequence[str | int] | None = None,
    target: Any = None,
    link: str | None = None,
    order: int = 1,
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
    seconds: float | None = None,
    rounds: int | None = None,
) -> Any:
    """Shapley values of the words of a text, with credible intervals.

    The options from `output` on are those of `explain`. By default the model gets 64 texts in
    a call, and the budget is 2,048 texts, or 16 for each token if that is more.

    Parameters
    ----------
    model : callable or estimator
        From a list of m strings to scores, (m,) or (m, outputs). A fitted scikit-learn pipeline
        works as it is, and so does a Hugging Face pipeline for text classification. Give a
        zero-shot one its labels with `functools.partial`.
    text : str or list of str
        The text to explain, or several. Each of several has a budget of its own, and a checkpoint
        whose name ends in its position.
    tokens : {"words", "sentences", "paragraphs", "lines"}, list or callable, optional
        The parts to explain. A list has, in order, pieces of the text or their (start, stop)
        offsets, and a function gives such a list. Whatever lies between them is never removed.
        By default they are the words, numbers and emoji, and punctuation stays.
    mask : str, optional
        What replaces a removed token, such as `"[MASK]"`. By default the token is deleted,
        along with a space before it.
    query : str, optional
        A first text that is never removed, for a reranker or another model of a pair. The model
        then gets a list of (query, text) tuples.
    rounds : int, optional
        The most round trips to the model, as for `explain_game`.

    Returns
    -------
    Explanation, or a list with one for each text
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
    settings = Settings(
        budget, until, method, engine, sampler, seed, antithetic, noisy, rounds=rounds, order=order
    )
    execution = Execution(batch_size, n_jobs, progress, checkpoint, seconds=seconds)
    require_scores_of_texts(model)
    asked = Model(model, Outputs(output, link), noisy)
    several = isinstance(text, Iterable) and not isinstance(text, str | bytes)
    texts = _texts(text, tokens, query) if several else [text]
    problems = [text_problem(one, tokens, mask, query) for one in texts]
    results = []
    targets = one_target_each(target, len(texts))
    for place, part in enumerate(in_parts(execution, settings, len(texts))):
        problem, chosen = problems[place], copy.copy(asked)
        left = choose_output(problem, chosen, targets[place], settings)
        if several and checkpoint is not None:
            part = replace(part, checkpoint=f"{os.fspath(checkpoint)}.{place}")
        options = for_slow_model(left, len(problem.names))
        results.append(solved(problem, chosen, options, part))
    return results if several else results[0]


def _texts(texts: Any, tokens: Any, query: str | None) -> list[Any]:
    if hasattr(texts, "columns") or isinstance(texts, Mapping | Set):
        raise TypeError(f"text is a {type(texts).__name__}. Pass a string, or a list of strings.")
    listed = list(texts)
    is_pair = isinstance(texts, tuple) and len(texts) == 2 and query is None
    if is_pair or any(isinstance(one, tuple | list) for one in listed):
        raise TypeError(
            "text looks like a pair of texts. For a model of a pair, such as a reranker, pass the "
            "second as text and the first as query=. To explain two texts apart, pass a list."
        )
    if not listed:
        raise ValueError("text is an empty list. Give at least one text.")
    if len(listed) > 1 and not (tokens is None or isinstance(tokens, str) or callable(tokens)):
        raise TypeError("A list of tokens belongs to one text. For several, pass a function.")
    return listed
