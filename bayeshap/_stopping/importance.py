"""Stop when the global picture is settled, however rough each row is."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import ndtri

from bayeshap._core.answers import Answer, Answers
from bayeshap._core.posterior import MOST_DOF, Posterior
from bayeshap._core.types import Floats
from bayeshap._stats.row_mean import bias_allowance, importance
from bayeshap._stopping.forecast import FURTHEST, evaluations_to_go
from bayeshap._stopping.rule import Rule, Verdict
from bayeshap._stopping.topk import TopK
from bayeshap._stopping.width import Width

MOST_THIN = 0.1  # the share of rows whose evidence may be too thin to measure their own error


@dataclass(frozen=True, repr=False)
class Importance(Rule):
    """Apply a rule to the mean absolute values over the rows, in place of each row.

    The rows' errors average out, so this needs far fewer evaluations than settling each row. Each
    row keeps its own wide interval, and its answer depends on the rows explained with it. Error
    makes an absolute value too large on average, and the rule allows for that bias.

    Parameters
    ----------
    rule : Width, Sign or TopK
        What must hold of `result.importance()`. Combine rules inside: `Importance(a & b)`.

    Examples
    --------
    >>> import numpy as np
    >>> import bayeshap as bs
    >>> X = np.random.default_rng(0).normal(size=(500, 8))
    >>> model = lambda x: np.tanh(x @ np.arange(8) / 10)
    >>> result = bs.explain(model, X[:20], X, until=bs.Importance(bs.TopK(3)))
    >>> sorted(result.importance().index[:3])
    ['x5', 'x6', 'x7']
    """

    rule: Rule

    _combines: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not isinstance(self.rule, Rule) or isinstance(self.rule, Importance):
            raise TypeError(
                f"Importance takes a rule such as Width(relative=0.05), not {self.rule!r}."
            )
        for leaf in self.rule._leaves():
            if getattr(leaf, "of", "values") != "values":
                raise ValueError(f"Importance applies to values alone. Use {leaf!r} by itself.")
            if isinstance(leaf, TopK) and leaf.by == "negative":
                raise ValueError("No importance is negative. Leave out by='negative'.")

    def _check(self, names: Sequence[str]) -> None:
        self.rule._check(names)

    def _judge(self, posterior: Posterior, names: Sequence[str], share: float) -> Verdict:
        """No row settles it alone."""
        return None

    def _test_rows(self, answers: Answers, names: Sequence[str]) -> Verdict:
        """The verdict on all the rows together."""
        if any(answer.fit is None for answer in answers) or too_thin(answers):
            return None
        return self.rule._test(self._posterior(answers), names, _looks(answers))

    def _shortfalls_of_rows(self, answers: Answers, names: Sequence[str]) -> Floats | None:
        """(d,) how many times narrower each importance must get. None before that can be told."""
        if any(answer.fit is None for answer in answers) or too_thin(answers):
            return None
        return self.rule._shortfalls(self._posterior(answers), names)

    def _growth(self, answers: Answers, names: Sequence[str]) -> float:
        """The factor on the evaluations that would meet the rule, if variances fall as 1 / n."""
        if self._test_rows(answers, names):
            return 1.0
        answers = answers.take(np.flatnonzero([answer.fit is not None for answer in answers]))
        if not len(answers):
            return math.nan
        posterior, looks = self._posterior(answers), _looks(answers)

        def holds(ahead: int) -> bool:
            then = replace(posterior, scale=posterior.scale / 1.5**ahead)
            return self.rule._test(then, names, looks + ahead) is not None

        furthest = int(math.log(FURTHEST, 1.5))
        ahead = bisect_left(range(furthest), True, lo=1, key=holds)
        return 1.5**ahead if ahead < furthest else math.inf

    def _next_rows(self, answers: Answers, rows: Sequence[int]) -> set[int]:
        """Those of the unfinished `rows` that take the next round.

        It is the fifth whose evaluations most narrow the widest intervals, as in Neyman's
        allocation. A claim's looks are counted by rounds, so under such a rule all rows go on.
        """
        claims = any(leaf._makes_claims for leaf in self.rule._leaves())
        if claims or any(answer.fit is None for answer in answers) or too_thin(answers):
            return set(rows)
        # Each row's part in the widths of `importance`: of the bias, and of 4 standard errors.
        mean, std = answers.mean, answers.std
        parts = bias_allowance(mean, std) + 4 * std**2 / (np.hypot.reduce(std, axis=0) + 1e-300)
        parts /= np.abs(mean).sum(axis=0).max(axis=0) + 1e-300
        widths = parts.sum(axis=0)
        stakes = np.einsum("ijk,jk->i", parts[list(rows)], (widths / (widths.max() or 1)) ** 8)
        gains = stakes / [max(answers[row].spent - answers[row].upfront, 1) for row in rows]
        return {rows[place] for place in np.argsort(-gains, kind="stable")[: len(rows) // 5 + 1]}

    def _posterior(self, answers: Answers) -> Posterior:
        """A normal posterior whose intervals are those of `importance()`, bias included.

        By the delta method, the rows' errors add with the signs of their values. What the bias
        adds to a width counts as independent between features, so that it cancels in no gap.
        """
        leaves = self.rule._leaves()
        level = min((leaf.level for leaf in leaves if isinstance(leaf, Width)), default=0.95)
        mean, z = answers.mean, -ndtri((1 - level) / 2)
        centre, low, high = importance(
            mean, answers.std, *answers.interval(level), answers.independent
        )
        n, d, k = mean.shape
        scale = np.zeros((k, d, d))
        for signs, answer in zip(np.sign(mean).mT, answers, strict=True):
            scale += answer.posterior.scale * signs[:, :, None] * signs[:, None, :] / n**2
        chance, whole = (high - centre).T / z, (high - low).T / (2 * z)
        sd = np.sqrt(np.einsum("kjj->kj", scale))
        stretch = np.divide(chance, sd, out=np.zeros_like(sd), where=sd > 0)
        scale *= stretch[:, :, None] * stretch[:, None, :]
        scale[:, range(d), range(d)] = np.maximum(chance, whole) ** 2
        return Posterior((low + high) / 2, scale, np.full((d, k), MOST_DOF))

    def __repr__(self) -> str:
        return f"Importance({self.rule!r})"


def too_thin(answers: Answers) -> bool:
    """Whether more than a few rows have too little evidence to measure their error."""
    thin = sum(answer.fit is not None and not answer.fit.trusted for answer in answers)
    return thin > MOST_THIN * len(answers)


def needs(answers: Answers, rule: Rule, names: Sequence[str], rows: Sequence[int]) -> list[float]:
    """The further evaluations that each of `rows` needs, under a rule of either kind."""
    growth = rule._growth(answers, names) if rows and isinstance(rule, Importance) else None

    def need(answer: Answer) -> float:
        if answer.fit is None:
            return math.nan
        if growth is None:
            return evaluations_to_go(answer, rule, names)
        if answer.fit.exact:
            return 0
        more = (growth - 1) * max(answer.spent - answer.upfront, 1)
        more = min(more, answer.exact_at - answer.spent)
        return math.ceil(more) if math.isfinite(more) else more

    return [need(answers[row]) for row in rows]


def _looks(answers: Answers) -> int:
    return max(max(len(answer.history) for answer in answers) - 1, 0)
