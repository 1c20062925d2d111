"""A text's or an image's leading parts, cut one step finer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from bayeshap._core.checks import listing, position, whole
from bayeshap._estimators.settings import Settings, for_slow_model
from bayeshap._games.image import ImageProblem
from bayeshap._games.text import TextProblem
from bayeshap._run.record import Record
from bayeshap._stats.ranks import scores
from bayeshap._stopping.rule import Rule


def zoomed(record: Record, parts: Any, by: str) -> TextProblem | ImageProblem:
    """The finer problem. `by` is the order in which parts lead."""
    problem = record.problem
    if not isinstance(problem, TextProblem | ImageProblem):
        raise TypeError("zoom needs a result of explain_text, explain_generation or explain_image.")
    names = problem.names
    if isinstance(parts, Real):
        if np.isnan(values := record.answers.mean[0]).any():
            raise ValueError("This run ended before its first round. Go on with refine(model).")
        order = np.argsort(-scores(values, by).max(axis=1), kind="stable").tolist()
        chosen = [part for part in order if problem.can_cut(part)][: whole("parts", parts)]
        if not chosen:
            raise ValueError("No part can be cut finer: each is one word, or one pixel.")
        return problem.finer(chosen)
    if not isinstance(parts, Iterable):
        raise TypeError(f"parts must be a number of leading parts, or their names, not {parts!r}.")
    named = [parts] if isinstance(parts, str) else parts
    chosen = sorted({position("part", part, names) for part in named})
    if not chosen:
        raise ValueError("parts is empty. Name at least one, or give a number of leading parts.")
    if smallest := [names[part] for part in chosen if not problem.can_cut(part)]:
        raise ValueError(f"These parts can't be cut finer: {listing(smallest)}. Leave them out.")
    return problem.finer(chosen)


def settings_for(
    record: Record, n_players: int, budget: int | None, until: Rule | None
) -> Settings:
    """The result's own settings, with any new budget and rule in place of both of its own."""
    old = record.settings
    if budget is not None or until is not None:
        return replace(old, budget=budget, until=until)
    unset = replace(old, budget=None, until=None)
    was_default = old == for_slow_model(unset, len(record.answers[0].players))
    return for_slow_model(unset if was_default else old, n_players)
