"""Audit a model for its use of a sensitive feature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from bayeshap._core.checks import one_of, probability
from bayeshap._estimators.choose import estimator_named
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.gap import GapProblem
from bayeshap._games.local import table_problem
from bayeshap._models.model import Model, Outputs
from bayeshap._result.explanation import solved
from bayeshap._run.evaluate import evaluate
from bayeshap._stopping.rule import Rule
from bayeshap._stopping.width import LimitedByData, Width
from bayeshap.fairness import _people, _sample, _use
from bayeshap.fairness._findings import Audit


def audit(
    model: Any,
    X: Any,
    sensitive: Any,
    y: Any = None,
    *,
    background: Any = None,
    compare: tuple[Any, Any] | None = None,
    tolerance: float = 0.01,
    alpha: float = 0.05,
    population: bool = False,
    output: str | int | None = None,
    link: str | None = None,
    groups: Mapping[str, Any] | None = None,
    background_weights: Any = None,
    feature_names: Sequence[str] | None = None,
    budget: int | None = None,
    until: Rule | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    progress: bool | None = None,
) -> Audit:
    """Test whether a model uses a sensitive feature, and split a gap between groups by feature.

    A feature that the model does not use may still reach it through proxies, which the gap
    shows. The options that are not described here are those of `explain`.

    Parameters
    ----------
    model : callable or estimator
        As for `explain`.
    X : array, DataFrame or sparse matrix
        The people, one in each row.
    sensitive : str, int or array
        A column of `X`, by name or position, or else each row's group. Groups that have a
        column's name, or that part the rows just as a column does, are taken for that column.
    y : array, optional
        The true labels. With them the gap is that of equal opportunity: only the rows whose
        label is the explained class count. Without them it is that of demographic parity.
    background : array, DataFrame or sparse matrix, optional
        Where removed features get their values. By default, `X`.
    compare : (label, label), optional
        The gap is the first group's mean output less the second's. By default there must be two
        groups, and the one that sorts last comes first: 1 less 0, or "yes" less "no".
    tolerance : float
        The most that the feature may move the output on average and still count as not used, as
        a share of the predictions' mean distance from their mean.
    alpha : float
        The most chance that a verdict of "used" or "not used" is wrong, and the most chance that
        any feature is wrongly called a proxy.
    population : bool
        Whether the gap's intervals are for these people, or for the population that they were
        independently drawn from. The verdicts on proxies are about the population in any case.
    output : str or int, optional
        The class or output to audit. Of two, by default, the second.
    budget : int, optional
        The most inputs that the model is asked about in all. A third goes to the verdict, and
        up to a sixth to the error of having only these people.
    until : Width, Sign or TopK, optional
        When to stop work on the gap. With no `budget` either, once the intervals are within 5%
        of the largest value, or within the tolerance.

    Returns
    -------
    Audit
        With the `verdict`, the `proxies`, the `gap`, `summary()` and `plot()`.

    Examples
    --------
    The model never reads column 0, but column 1 gives it away:

    >>> import numpy as np
    >>> from bayeshap import fairness
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> X[:, 0] = X[:, 1] > 0
    >>> found = fairness.audit(lambda x: x[:, 1] + x[:, 2], X, sensitive=0)
    >>> found.verdict, found.proxies
    ('not used', ['x1'])
    """
    settings, execution = Settings(budget, until, seed=seed), Execution(batch_size, None, progress)
    alpha = probability("alpha", alpha)
    one_of("population", population, (True, False))
    if not isinstance(tolerance, Real) or not 0 <= tolerance < 1:
        raise ValueError(f"tolerance is a share, from 0 up to but not 1, not {tolerance!r}.")
    asked = Model(model, Outputs(output, link))
    problem = table_problem(
        X,
        X if background is None else background,
        asked.estimator,
        groups=groups,
        background_weights=background_weights,
        feature_names=feature_names,
    )
    people = _people.Comparison.of(X, problem.table.columns, sensitive, compare)
    people = people.among(np.ones(len(problem), bool), "of X")
    labels = None if y is None else _people.one_for_each_row("y", y, X)
    if until is not None:
        until._check(problem.feature_names)

    def gap_problem() -> GapProblem:
        rows = np.concatenate([people.first, people.second])
        return GapProblem(problem.take(rows), len(people.first))

    fewest = _use.FEWEST_DRAWS * (people.column is not None)
    price = _sample.price(gap_problem())
    members = len(asked.ensemble or [model])  # each of which is asked every input
    least = len(problem) + 2 * fewest + _least(gap_problem(), settings)
    least = members * (least + population * _sample.FEWEST_PAIRS * price)
    if settings.budget is not None and settings.budget < least:
        raise ValueError(f"budget={budget} is too small: the least that works is budget={least}.")

    spare = None if settings.budget is None else (settings.budget - least) // members
    whole = Model(model, Outputs(None, link))
    scores = _people.predictions(problem, whole, execution.batch_size)
    column = _people.outcome(whole, output)
    scores, name = scores[:, column], whole.outputs.names[column]
    asked.outputs = replace(whole.outputs, wanted=name if output is None else output, column=column)
    if labels is not None:
        people = people.deserving(_people.is_outcome(labels, whole, column))

    limit = float(tolerance * np.abs(scores - scores.mean()).mean())
    sensitive_player = None if people.column is None else int(problem.players.owners[people.column])
    use, spent = _use.Use(0.0, 0.0, 0.0, limit, alpha), len(problem)
    if sensitive_player is not None:
        draws = _use.draws_needed(scores, limit, alpha)
        if spare is not None:
            draws = min(fewest + spare // 6, _use.MOST_DRAWS)
        step = _use.ask_swaps(problem, sensitive_player, draws, settings.seed)
        answers = evaluate(asked, step.queries, execution.batch_size or problem.batch_size)
        use, spent = _use.measure(step.finish(answers), scores, limit, alpha), spent + step.cost

    pairs, error, gaps = _sample.USUAL_PAIRS, None, gap_problem()
    if spare is not None and price:
        pairs = min(population * _sample.FEWEST_PAIRS + spare // 6 // price, pairs)
    if pairs >= _sample.FEWEST_PAIRS:
        own = scores[np.concatenate([people.first, people.second])]
        sample = _sample.ask_pairs(gaps, own, pairs, settings.seed)
        answers = evaluate(asked, sample.queries, execution.batch_size or problem.batch_size)
        error, spent = sample.finish(answers), spent + sample.cost

    spent *= members
    if settings.budget is not None:
        settings = replace(settings, budget=settings.budget - spent)
    elif until is None and limit > 0:  # a gap of nothing has no largest value to go by
        settings = replace(settings, until=Width(relative=0.05) | Width(absolute=limit))
    if until is None and settings.rule is not None and (population or members > 1):
        settings = replace(settings, until=settings.rule | LimitedByData())
    gap = solved(replace(gaps, people=error if population else None), asked, settings, execution)
    return Audit(people, use, gap, scores, spent + gap.n_evaluations, error, sensitive_player)


def _least(problem: GapProblem, settings: Settings) -> int:
    """The fewest evaluations that give the gap a posterior."""
    rows = len(problem.predictions)
    game = problem.game(0, np.zeros((rows, 1)), np.zeros((0, 1)), False)
    return rows + estimator_named("chains", game, settings, game.n_players).least
