"""The regression's check: each observation against its prediction from all the others."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayeshap._core.evidence import Pairs, Permutations
from bayeshap._core.types import Floats, Ints
from bayeshap._estimators.coalitions.sparse import fit as coalitions
from bayeshap._estimators.conjugate import Conjugate
from bayeshap._estimators.permutations import fit as background
from bayeshap._run.ensemble import pooled_of
from bayeshap._run.record import Record

MOST_CHECKED = 20  # rows whose regression is checked, since each check is a fit


@dataclass(frozen=True)
class HeldOut:
    """An observation is a coalition's value, a pair's half difference, or a feature's estimate
    from a permutation."""

    observed: Floats  # (n, k)
    predicted: Floats  # (n, k)
    sd: Floats  # (n, k) of the prediction's error
    places: Ints  # (n,) positions in the evidence; for coalitions, as in `Pairs.at`
    features: Ints | None = None  # (n,) for permutations

    @property
    def errors(self) -> Floats:
        """(n, k) in standard deviations."""
        return (self.observed - self.predicted) / self.sd


def why_no_check(record: Record, index: int) -> str | None:
    """The reason that a run has no regression to check, or None if it has one."""
    fit = record.answers[index].fit
    if fit is None:
        return "the run ended before its first round"
    if fit.exact:
        return "the values are exact"
    if not record.has_evidence:
        return "the result is a selection, or was saved with evidence=False, or joined by concat"
    if pooled_of(record) is not None:
        return "each member of an Ensemble has its own, which diagnose() checks"
    if not record.runs:
        return "the values come from a network, with no evaluations of their own"
    run = record.runs[index]
    if run.estimator not in ("pairs", "chains", "gradient", "meta", "compiled") or not isinstance(
        run.evidence, Pairs | Permutations
    ):
        method = record.settings.method
        what = "this kind of game" if method == "bayes" else f"method={method!r}"
        return f"{what} does not use the Bayesian regression"
    if isinstance(run.evidence, Pairs) and not run.evidence.n_evaluated:
        return "only the empty and the full coalition were evaluated"
    return None


def held_out_counts(record: Record, index: int) -> tuple[int, int] | None:
    """The observations within their 95% prediction, and all of them. None if there is no check."""
    if (kept := record.answers[index].diagnostics) is not None:
        return kept.held_out
    if why_no_check(record, index) is not None:
        return None
    within = np.abs(held_out(record, index).errors) <= 1.96
    return round(within.mean(axis=1).sum()), len(within)


def held_out(record: Record, index: int) -> HeldOut:
    """For a run that has a check. Under NUTS it is that of the closed form it starts from."""
    run = record.runs[index]
    evidence, fit = run.evidence, run.fit
    assert fit is not None
    if isinstance(evidence, Pairs):
        if fit.state is None:  # the cache may have been dropped from a file
            interactions = getattr(record.settings.engine, "interactions", True)
            fit = Conjugate(interactions=interactions)._fit_pairs(evidence, None, 0)
        found = HeldOut(*coalitions.held_out(evidence, fit))
    else:
        population = record.game(index).population
        parts = background.held_out(evidence, population)
        # Where the row and the background row agree, the value is known to be zero.
        free = np.ones(parts[0].shape[:2], bool)
        if population.differs is not None:
            free = population.differs(evidence.rows)
        places, players = np.nonzero(free)
        found = HeldOut(
            parts[0][free], parts[1][free], parts[2][free], places, run.players[players]
        )
    # A fit that is perfect leaves only rounding, which is no error to judge.
    size = np.abs(found.observed).max(axis=0, initial=0)
    return replace(found, sd=np.maximum(found.sd, 1e-9 * np.where(size > 0, size, 1)))
