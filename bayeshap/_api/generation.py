"""Explain a language model's answer by the parts of its context."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from bayeshap._estimators.engine import Engine
from bayeshap._estimators.settings import Execution, Settings, for_slow_model
from bayeshap._games.generation import generation_problem
from bayeshap._models.model import Model, Outputs
from bayeshap._result.explanation import Explanation, solved
from bayeshap._run.plan import check_execution
from bayeshap._stopping.rule import Rule


def explain_generation(
    model: Any,
    context: str | Iterable[str] | Mapping[Any, str],
    question: str | None = None,
    *,
    answer: str | Sequence[str] | None = None,
    template: str | Callable[[str, Any], Any] | None = None,
    tokens: str | Iterable[Any] | Callable[[str], Iterable[Any]] | None = "sentences",
    feature_names: Sequence[str] | None = None,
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
) -> Explanation:
    """Which parts of the context made a language model's answer, with credible intervals.

    What is explained is the log-probability of one fixed answer, as parts of the context are
    deleted. The options from `feature_names` on are those of `explain_game`, and the default
    budget is that of `explain_text`.

    Parameters
    ----------
    model : pipeline, (network, tokenizer) or callable
        A Hugging Face generation pipeline; a causal or encoder-decoder network with its
        tokenizer; or a function `score(prompts, answer)` that gives the answer's log-probability
        for each prompt, in all, (m,), or by token, (m, tokens). `each` wraps a function
        `score(prompt, answer)` of one prompt.
    context : str, list of str or mapping
        A text, which `tokens` cuts, or passages, each of which is a player. The prompt has a
        blank line between passages. A mapping's keys name them.
    question : str, optional
        It is never removed.
    answer : str or list of str, optional
        By default the model's greedy answer to the whole context. A scoring function needs it.
        If that function scores by token, give the list of those tokens, so that `span` knows them.
    template : str or callable, optional
        The whole prompt, with `{context}` and `{question}`, or a function `template(context,
        question)` that gives a prompt or chat messages. By default the context and the question
        are a user's message in the tokenizer's chat template, or plain text if it has none.
    tokens : {"sentences", "paragraphs", "lines", "words"}, list or callable
        How a text is cut, as for `explain_text`.

    Returns
    -------
    Explanation
        With `values` of shape (parts,), the parts as `data`, and the `answer`. `span` explains a
        part of the answer, `plot.sources()` each of its words, and `zoom` cuts the context finer.

    Raises
    ------
    ValueError
        If the prompt and the answer are too long for the model. Nothing is cut.

    Examples
    --------
    >>> import bayeshap as bs
    >>> def score(prompts, answer):  # a word is likely once the prompt has it
    ...     return [[-0.1 if word in p else -3.1 for word in answer.split()] for p in prompts]
    >>> passages = {"a": "Keller drew the plans.", "b": "It rained.", "c": "It opened in 1931."}
    >>> result = bs.explain_generation(score, passages, "Who and when?", answer="Keller 1931")
    >>> abs(result.values).round(3)
    array([3., 0., 3.])
    >>> result.span("1931").top(1).index[0]
    'c'
    """
    settings = Settings(
        budget, until, method, engine, sampler, seed, antithetic, noisy, rounds=rounds, order=order
    )
    execution = Execution(batch_size, n_jobs, progress, checkpoint, seconds=seconds)
    check_execution(execution)  # before the answer is paid for
    problem = generation_problem(
        model, context, question, answer, template, tokens, feature_names, noisy
    )
    asked = Model(problem.model_from(model, noisy), Outputs(), noisy)
    return solved(problem, asked, for_slow_model(settings, len(problem.names)), execution)
