"""A repaired model, with what the repair cost and what it left."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtrit

from bayeshap._core.checks import probability
from bayeshap._core.types import Floats
from bayeshap.fairness._blind import Blind
from bayeshap.fairness._people import Comparison

if TYPE_CHECKING:
    import pandas as pd

# What scikit-learn asks of a fitted estimator.
_OF_THE_ESTIMATOR = ("feature_names_in_", "n_features_in_", "__sklearn_tags__", "_estimator_type")


class Repaired:
    """The result of `repair`: a predictor that never reads the sensitive column.

    Call it for the scores that the model gave. A classifier's repair also has `predict_proba`
    and `classes_`. It takes the columns that the model takes, and it holds the rows that it was
    fitted on. The figures are for the held-out rows.

    Attributes
    ----------
    gap_before, gap_after : float
        The gap between the groups' mean outputs.
    accuracy_lost : float or None
        The drop in accuracy, or in R² for a regression. None where no `y` was given.

    Examples
    --------
    >>> from bayeshap import fairness
    >>> fair = fairness.repair(lambda x: x @ [2, 1], [[0, 0], [1, 0]] * 4, sensitive=0)
    >>> fair([[0, 5], [1, 5]]), fair.gap_before, fair.gap_after
    (array([6., 6.]), 2.0, 0.0)
    """

    def __init__(
        self, blind: Blind, people: Comparison, scores: Floats, merits: dict[str, Floats]
    ) -> None:
        """`scores` (2, rows) and each of `merits` (2, held-out rows) are before and after."""
        self._blind, self._people, self._scores, self._merits = blind, people, scores, merits
        self.gap_before, self.gap_after = people.gap(scores[0]), people.gap(scores[1])
        first = next(iter(merits.values()), None)
        self.accuracy_lost = None if first is None else float((first[0] - first[1]).mean())

    def __call__(self, X: Any) -> Floats:
        outputs = self._blind(self._blind.table.with_rows(X))
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row for a classifier, and else the scores."""
        return self.classes_[self(X).argmax(axis=1)] if self._classifies else self(X)

    @property
    def predict_proba(self) -> Callable[[Any], Floats]:
        """For a classifier, the function from rows to the probability of each class."""
        self._require_classifier("predict_proba")
        return self._probabilities

    def _probabilities(self, X: Any) -> Floats:
        return self(X)

    _probabilities.__name__ = "predict_proba"  # scikit-learn reads a method's name

    @property
    def classes_(self) -> Any:
        """For a classifier, the labels in the order of `predict_proba`."""
        self._require_classifier("classes_")
        return np.asarray(self._blind.model.estimator.classes_)

    @property
    def _classifies(self) -> bool:
        return self._blind.model.classes is not None and self._blind.adds_to_one

    def _require_classifier(self, name: str) -> None:
        if not self._classifies:
            raise AttributeError(name)

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_THE_ESTIMATOR:
            raise AttributeError(f"This repaired model has no attribute {name!r}.")
        return getattr(self._blind.model.estimator, name)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The gap and the accuracy on the held-out rows, before and after the repair.

        Parameters
        ----------
        level : float
            The level of the intervals, which are for the population that the rows came from.
        """
        import pandas as pd

        from bayeshap._result.frame import report

        level, people = probability("level", level), self._people
        lines = {
            f"gap {when}": people.gap_in_population(scores, level)
            for when, scores in zip(("before", "after"), self._scores, strict=True)
        }
        for name, (before, after) in self._merits.items():
            lines[f"{name} before"] = _mean(before, level)
            lines[f"{name} after"] = _mean(after, level)
            if name == "Brier score":
                lines[f"{name} added"] = _mean(after - before, level)
            else:
                lines[f"{name} lost"] = _mean(before - after, level)
        table = pd.DataFrame(lines, index=["value", "lower", "upper"]).T
        return report(
            table,
            f"Repair for {people.name}, on held-out rows, with {100 * level:g}% intervals",
            f"The {people.criterion} gap is {people.description} ({len(people.first):,} and "
            f"{len(people.second):,} rows).\nThe Shapley value of {people.name} is now zero, "
            f"which does not prove the model fair.",
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return str(self.summary()._repr_html_())


def _mean(sample: Floats, level: float) -> tuple[float, float, float]:
    mean, n = float(sample.mean()), len(sample)
    half = float(stdtrit(n - 1, (1 + level) / 2) * sample.std(ddof=1) / np.sqrt(n))
    return mean, mean - half, mean + half
