"""The adjustments to the variance. `training/calibrate_permutations.py` fits and ablates them."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Calibration:
    """Each constant is the weight of one term, so zero leaves that term out."""

    # A sample of skewed errors tends to lack its largest: one more of the average player's.
    shared_tail: float = 0.3
    seldom: float = 1.0  # a player with only zeros may share in an event seen only a few times
    missed_total: float = 0.5  # the squared gap to the known total, beyond 3 standard errors
    g_weights: float = 1.0  # what the regression adds to a row's weight, where it extrapolates
    shrinkage: float = 1.0  # the error of the coefficients that only their prior bounds
    lone_outlier: float = 1.0  # an error that dwarfs the repeated rows' may all be within its row
    # The terms' kurtosis in the degrees of freedom, which has 1 / 2 in Satterthwaite's formula.
    kurtosis: float = 0.5
    # The same for a sample of data rows, as fitted without the lognormal targets. Those then cover
    # 94.5%. Fitted with them it is 1.7, and a rare class's intervals cover 98%.
    data_kurtosis: float = 1.125


FITTED = Calibration()
