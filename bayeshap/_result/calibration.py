"""How often intervals held the exact values."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from bayeshap._core.run import Run
from bayeshap._core.types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVELS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
ROUNDING = 1e-9  # of the largest exact value


@dataclass(frozen=True, repr=False)
class Calibration:
    """What `check_calibration` found. It prints as a table with a verdict.

    Attributes
    ----------
    levels, coverage : array
        The levels that intervals claim, and the share of exact values that they held.
    lower, upper : array
        The check's own 95% range for each coverage. It allows for values of one run that err
        together.
    n_values, n_runs : int
        The intervals counted, and the runs that gave them. Values that a run knew exactly, such
        as those of unused features, would flatter the coverage and are not counted.
    n_exact_runs : int
        The runs left out because they knew every value.
    n_evaluations : float
        The median evaluations of a counted run.
    error : float
        The median over those runs of |estimate - exact| / |exact|.
    """

    levels: Floats
    coverage: Floats
    lower: Floats
    upper: Floats
    n_values: int
    n_runs: int
    n_exact_runs: int
    n_evaluations: float
    error: float

    @classmethod
    def _of(cls, trials: Sequence[tuple[Run, Floats]]) -> Self:
        """From runs, each with its exact values."""
        hits, counts, errors, spent = [], [], [], []
        for run, exact in trials:
            posterior = run.posterior
            slack = ROUNDING * np.abs(exact).max(axis=0)
            counted = (posterior.spread > slack) | (np.abs(posterior.mean - exact) > slack)
            if posterior.exact or not counted.any():
                continue
            ends = (posterior.interval(level) for level in LEVELS)
            hits.append(
                [((a - slack <= exact) & (exact <= b + slack))[counted].sum() for a, b in ends]
            )
            counts.append(int(counted.sum()))
            errors.append(
                np.linalg.norm(posterior.mean - exact) / (np.linalg.norm(exact) or np.nan)
            )
            spent.append(run.spent)
        if len(counts) < 2:
            raise ValueError(
                f"{len(trials) - len(counts)} of the {len(trials)} runs found the exact values, "
                f"which leaves too few intervals to check. That happens with a model that has no "
                f"interactions, or few features. Use more features or a smaller budget."
            )
        outputs = trials[0][1].shape[1]
        return cls(
            np.array(LEVELS),
            *_share(np.array(hits), np.array(counts), outputs),
            sum(counts),
            len(counts),
            len(trials) - len(counts),
            float(np.median(spent)),
            float(np.nanmedian(errors)),
        )

    @property
    def verdict(self) -> str:
        """What the check says of the 95% intervals, in a sentence."""
        at = LEVELS.index(0.95)
        real, low, high = self.coverage[at], self.lower[at], self.upper[at]
        if high < 0.95:
            meaning = "They are too narrow here. Give a larger budget, and check again."
        elif low > 0.95:
            meaning = "They are safe here, and wider than they need be."
        elif low < 0.88:
            meaning = "That is too few runs to tell. Check more rows, or give more repeats."
        else:
            meaning = "That agrees with what they claim."
        return f"The 95% intervals held {real:.1%} of the exact values. {meaning}"

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Real against nominal coverage, on `ax` or else on a new figure. Returns the axes."""
        from bayeshap._plots.diagnostics import calibration
        from bayeshap._plots.view import Estimates

        real = Estimates(self.coverage, self.lower, self.upper)
        return calibration(self.levels, real, [self._size], ax)

    @property
    def _size(self) -> str:
        return (
            f"{self.n_values:,} values from {self.n_runs:,} runs of about "
            f"{self.n_evaluations:,.0f} evaluations"
        )

    def __repr__(self) -> str:
        table = zip(self.levels, self.coverage, self.lower, self.upper, strict=True)
        exact = f" {self.n_exact_runs:,} exact runs were left out." * bool(self.n_exact_runs)
        return "\n".join(
            [
                textwrap.fill(self.verdict, 96),
                "",
                "nominal    real   the check's 95% range",
                *(f"{a:7.0%} {b:7.1%}   {c:.1%} to {d:.1%}" for a, b, c, d in table),
                "",
                textwrap.fill(f"{self._size}, with a median error of {self.error:.2%}.{exact}", 96),
            ]
        )


def _share(hits: Floats, counts: Floats, outputs: int) -> tuple[Floats, Floats, Floats]:
    """The share of hits (runs, levels), with its 95% range where runs are what is independent.

    The range is Clopper and Pearson's, at the number of independent values that would give the
    variance seen between runs.
    """
    runs, total = len(counts), counts.sum()
    share = hits.sum(axis=0) / total
    variance = ((hits - np.outer(counts, share)) ** 2).sum(axis=0) / total**2 * runs / (runs - 1)
    size = np.divide(share * (1 - share), variance, np.full(len(share), np.inf), where=variance > 0)
    size = np.minimum(size, total / outputs) * (ndtri(0.975) / stdtrit(runs - 1, 0.975)) ** 2
    held, missed = size * share, size * (1 - share)
    lower = np.where(held > 0, betaincinv(held, missed + 1, 0.025), 0)
    return share, lower, np.where(missed > 0, betaincinv(held + 1, missed, 0.975), 1)
