"""What a plot reads of a result: one output, over the rows that have a posterior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from bayeshap._core.answers import Answer, Answers
from bayeshap._core.checks import position, probability, whole
from bayeshap._core.feature_pairs import n_pairs, pair_members, pair_place, partners
from bayeshap._core.pair_answers import pairs_of
from bayeshap._core.pooled import ERROR_DRAWERS, Pooled
from bayeshap._core.posterior import Posterior
from bayeshap._core.spread import Spread
from bayeshap._core.student import mean_dof
from bayeshap._core.types import Bools, Floats, Ints
from bayeshap._games.description import Description
from bayeshap._run.record import Record
from bayeshap._stats.reasons import rounding
from bayeshap._stats.refits import importance_range, refit_range
from bayeshap._stats.row_mean import RowMean

SCALES = {"logit": "log odds", "log": "logarithm", "margin": "raw score"}
PATH_DEPENDENT = "path-dependent"  # the game of a result that has no background


@dataclass(frozen=True)
class Estimates:
    """Values with the ends of their intervals, all of one shape."""

    mean: Floats
    low: Floats
    high: Floats

    def __getitem__(self, index: Any) -> Estimates:
        return Estimates(self.mean[index], self.low[index], self.high[index])

    @property
    def in_doubt(self) -> Bools:
        """Where the interval holds zero and has some width."""
        return (self.low <= 0) & (self.high >= 0) & (self.high > self.low)

    def without_rounding(self, size: Floats | float) -> Estimates:
        """With an exact zero wherever a value and its whole interval are within `size` of zero."""
        zero = np.maximum(np.abs(self.low), np.abs(self.high)) <= size
        return Estimates(*(np.where(zero, 0.0, x) for x in (self.mean, self.low, self.high)))

    def reach(self, ranges: Estimates | None) -> Floats:
        """(2, ...) the lowest and the highest point that the intervals or the `ranges` reach."""
        ranges = ranges or self
        return np.stack([np.fmin(self.low, ranges.low), np.fmax(self.high, ranges.high)])


@dataclass(frozen=True)
class View:
    record: Record
    output: int  # position among the explained outputs
    level: float
    rows: tuple[int, ...]  # the runs on show
    why: str = ""  # how a lone row was chosen among several
    chosen: Ints | None = None  # the only features to name, where the others count as the rest
    listed: Ints | None = None  # the only rows whose categories may be named
    sampled_from: int = 0  # the number of rows with values, where `rows` is a sample of them

    @classmethod
    def of(cls, record: Record, output: str | int | None = None, level: float = 0.95) -> Self:
        level = probability("level", level)
        rows = tuple(np.flatnonzero(~np.isnan(record.answers.mean[:, 0, 0])).tolist())
        if not rows:
            raise ValueError("This run ended before its first round. Go on with refine(model).")
        if output is None:
            return cls(record, _usual_output(record.answers, np.array(rows)), level, rows)
        names = record.description.output_names or range(record.answers.shape[2])
        return cls(record, position("output", output, names), level, rows)

    def one_row(self, row: int | None = None, why: str = "") -> Self:
        """The view of one row, by default the first."""
        return replace(self, rows=(self.rows[0] if row is None else row,), why=why)

    def sample(self, most: int, features: Ints) -> Self:
        """At most that many rows, chosen at random, and those with the `features`' extremes."""
        if len(self.rows) <= most:
            return self
        values = self.joint.mean[:, features, self.output]
        random = np.random.default_rng(0).choice(len(self.rows), most, replace=False)
        places = np.unique(np.r_[random, values.argmin(axis=0), values.argmax(axis=0)])
        return replace(self, rows=tuple(self.rows[i] for i in places), sampled_from=len(self.rows))

    def with_all_features(self) -> Self:
        """For a selection of features: the view of them all, which names only those."""
        if (chosen := self.record.features) is None:
            return self
        return replace(self, record=self.record.with_all_features(), chosen=np.ravel(chosen))

    @cached_property
    def joint(self) -> Answers:
        """The posterior of the rows on show."""
        answers = self.record.answers
        return answers if len(self.rows) == len(answers) else answers.take(np.array(self.rows))

    @cached_property
    def description(self) -> Description:
        """Of the rows on show."""
        return self.record.description.take(np.array(self.rows))

    @cached_property
    def rounding(self) -> Floats:
        """(rows, 1, outputs) up to this size, a value is drawn as zero."""
        return rounding(self.joint)

    @cached_property
    def sizes(self) -> Floats:
        """(features,) the mean absolute values."""
        return np.asarray(np.abs(self.joint.mean[..., self.output]).mean(axis=0))

    @property
    def zeros(self) -> Bools:
        """(features,) those that are exactly zero in every row."""
        return np.asarray(~(self.estimates.low.any(axis=0) | self.estimates.high.any(axis=0)))

    def count(self, features: Ints) -> int:
        """How many they stand for. In a selection's file, the last is the sum of several."""
        last = len(self.names) - 1
        return len(features) + max(self.record.description.n_rest - 1, 0) * (last in features)

    @property
    def answers(self) -> list[Answer]:
        return [self.record.answers[i] for i in self.rows]

    @property
    def answer(self) -> Answer:
        """The first run on show."""
        return self.record.answers[self.rows[0]]

    @property
    def names(self) -> tuple[str, ...]:
        return self.record.description.feature_names

    @property
    def cells(self) -> list[list[Any]] | None:
        """Each row's own feature values, or None where features have none."""
        cells = [self.record.description.feature_values(i) for i in self.rows]
        return None if cells[0] is None else [row or [] for row in cells]

    @cached_property
    def estimates(self) -> Estimates:
        """(rows, features)."""
        found = np.stack([self.joint.mean, *self.joint.interval(self.level)])
        return Estimates(*found[..., self.output]).without_rounding(self.rounding[..., self.output])

    def split(self, most: int | None, *, fold: bool = True) -> tuple[Ints, Ints]:
        """The `most` largest features, largest first, and the rest.

        Where the rest get a line of their own (`fold`), a lone one is shown by name instead.
        """
        order = np.argsort(-self.sizes, kind="stable")
        count = len(order) if most is None else whole("max_features", most)
        if self.chosen is not None:
            order = order[np.argsort(~np.isin(order, self.chosen), kind="stable")]
            count = min(count, len(self.chosen))
        count += fold and len(order) == count + 1
        return order[:count], order[count:]

    def positions(self, features: Sequence[str | int]) -> Ints:
        """Of features given by name or by position."""
        wanted = [features] if isinstance(features, str | int) else list(features)
        if not wanted:
            raise ValueError("features is empty. Name at least one, or leave it out.")
        return np.array([position("feature", feature, self.names) for feature in wanted])

    def folded(self, shown: Ints, rest: Ints) -> Estimates:
        """(rows, lines): the `shown` features, then the sum of the `rest`, if there are any."""
        own = self.estimates[:, shown]
        if not len(rest):
            return own
        sums = _sums(self.joint, rest, self.output, self.level)
        parts = zip((own.mean, own.low, own.high), sums, strict=True)
        found = Estimates(*(np.column_stack(pair) for pair in parts))
        return found.without_rounding(self.rounding[..., self.output])

    def refit_ranges(self, shown: Ints, rest: Ints) -> Estimates | None:
        """(rows, lines) as `folded`, with the range over the refits in place of each interval."""
        if (refits := self.record.refit_answers) is None:
            return None
        members = refits.spread.values[:, np.array(self.rows)][..., self.output]
        sums = [members[..., rest].sum(axis=2, keepdims=True)] * bool(len(rest))
        own, members = (
            self.folded(shown, rest).mean,
            np.concatenate([members[..., shown], *sums], 2),
        )
        return Estimates(own, *refit_range(own, members, self.level))

    def importance_ranges(self) -> Estimates | None:
        """(features, outputs) the mean absolute values, with their ranges over the refits."""
        if (refits := self.record.refit_answers) is None:
            return None
        own, members = RowMean(self.joint).mean, refits.spread.values[:, np.array(self.rows)]
        return Estimates(own, *importance_range(own, members, self.level))

    def errors(self, shown: Ints, rest: Ints) -> Floats | None:
        """(rows, lines) as `folded`: for an ensemble, the margins of the estimator's error."""
        if not isinstance(self.joint, Pooled) or not self.joint.error.any():
            return None
        own = self.joint.error_margin(self.level)[:, shown, self.output]
        if not len(rest):
            return own
        return np.column_stack([own, _error_of_sums(self.joint, rest, self.output, self.level)])

    def draws(self, n: int) -> Floats:
        """(n, features) joint draws for the first row on show."""
        return self.one_row().joint.draws(n, self.record.settings.seed)[:, 0, :, self.output]

    @property
    def exact(self) -> bool:
        return self.joint.certain

    @property
    def intervals(self) -> str:
        """What the error bars are, such as "95% credible intervals"."""
        if self.exact:
            return "exact values"
        if isinstance(self.joint, Pooled):
            members = f"{len(self.joint.members):,} {self.joint.kind}"
            return f"{100 * self.level:.6g}% intervals over {members}"
        return f"{100 * self.level:.6g}% credible intervals"

    @property
    def band_notes(self) -> list[str]:
        if (refits := self.record.refit_answers) is None:
            return []
        return [f"light band: {100 * self.level:.6g}% range over {len(refits.members):,} refits"]

    @property
    def path_dependent(self) -> bool:
        return PATH_DEPENDENT in self.record.description.game

    def on_scale(self, quantity: str) -> str:
        """An axis label, such as "Shapley value (log odds)"."""
        about = self.record.description
        scale = SCALES.get(about.link or "") if about.kind not in ("loss", "global") else None
        scale = scale if about.generation is None else "log-probability"
        return f"{quantity} ({scale})" if scale else quantity

    @property
    def notes(self) -> list[str]:
        """What a title must say of the choices made: the output, the rows, and any cut."""
        notes, total = [], len(self.record.answers)
        if (name := output_name(self.record, self.output)) is not None:
            notes.append(f"output {name}")
        notes += [f"{PATH_DEPENDENT}, with no background"] * self.path_dependent
        if self.sampled_from:
            whole = f"{self.sampled_from:,} rows" + " that have values" * (
                self.sampled_from < total
            )
            notes.append(f"a sample of {len(self.rows):,} of the {whole}, with the extremes")
        elif len(self.rows) == 1 < total:
            row = self.record.name_rows(self.rows)
            notes.append(f"{row} of {total:,}" + f" ({self.why})" * bool(self.why))
        elif len(self.rows) < total:
            notes.append(f"the {len(self.rows):,} of {total:,} rows that have values")
        elif total > 1:
            notes.append(f"{total:,} rows")
        elif self.record.row_name:
            notes.append(self.record.row_name)
        if "interrupted" in self.joint.reasons:
            notes.append("interrupted")
        return notes


def output_name(record: Record, output: int) -> str | None:
    """A binary classifier's lone margin goes by the class that it favours."""
    if (names := record.description.output_names) is not None:
        return names[output]
    own = record.outputs.names
    # A margin that is of no class, such as a regressor's, is named by its position.
    return own[0] if record.outputs.scale == "margin" and len(own) == 1 and own != ("0",) else None


def _usual_output(answers: Answers, rows: Ints) -> int:
    """Of two classes the second, of more the likeliest, and else the first output."""
    ends = np.concatenate([answers.base[rows], answers.prediction[rows]])
    totals = ends.sum(axis=1)
    if ends.shape[1] == 2:  # two classes add up to a constant, as probabilities or as logits
        return int(np.ptp(totals) <= 1e-5 * np.abs(ends).max())
    probabilities = np.allclose(totals, 1, atol=1e-4) and (ends >= 0).all()
    return int(answers.prediction[rows].mean(axis=0).argmax()) if probabilities else 0


def _sums(answers: Answers, features: Ints, output: int, level: float) -> Floats:
    """(3, rows) the mean and the interval of each row's sum over these features."""
    if isinstance(answers, Pooled):
        spread = Spread(answers.spread.values[:, :, features, output].sum(axis=2))
        error = _error_of_sums(answers, features, output, level)
        below, above = np.hypot(spread.margins(level), error)
        return np.stack([spread.mean, spread.mean - below, spread.mean + above])
    if answers.certain:
        return np.tile(answers.mean[:, features, output].sum(axis=1), (3, 1))
    return np.array([_sum(answer.posterior, features, output, level) for answer in answers]).T


def _error_of_sums(answers: Pooled, features: Ints, output: int, level: float) -> Floats:
    """(rows,) the margin of the estimator's error, for a typical one of the first few members."""
    each = [_sums(member, features, output, level) for member in answers.members[:ERROR_DRAWERS]]
    return np.asarray(np.sqrt(np.mean([(high - low) ** 2 / 4 for _, low, high in each], axis=0)))


def _sum(posterior: Posterior, features: Ints, output: int, level: float) -> Floats:
    """The mean and the interval of a sum of values, from their joint posterior."""
    mean, tail = posterior.mean[features, output].sum(), (1 - level) / 2
    if posterior.samples is not None:
        sums = posterior.samples[..., output][..., features].sum(axis=-1)
        low, high = np.quantile(sums, [tail, 1 - tail])
        return np.array([mean, min(low, mean), max(high, mean)])
    scale = posterior.scale[output][np.ix_(features, features)]
    if not scale.sum() > 0:
        return np.full(3, mean)
    dof = mean_dof(np.abs(np.diag(scale)), posterior.dof[features, output])
    half = -stdtrit(dof, tail) * np.sqrt(scale.sum())
    return np.array([mean, mean - half, mean + half])


@dataclass(frozen=True)
class PairView:
    view: View

    @property
    def d(self) -> int:
        return len(self.view.names)

    @cached_property
    def _answers(self) -> Answers:
        return pairs_of(self.view.record.answers.take(np.array(self.view.rows)))

    @cached_property
    def estimates(self) -> Estimates:
        """(rows, pairs)."""
        found = Estimates(self._answers.mean, *self._answers.interval(self.view.level))
        if np.isnan(found.mean).any():
            raise ValueError("This run ended before it had interactions. Go on with refine(model).")
        return found.without_rounding(self.view.rounding)[:, : n_pairs(self.d), self.view.output]

    @property
    def signed(self) -> bool:
        return len(self.view.rows) == 1

    @cached_property
    def overall(self) -> Estimates:
        """(pairs,) a lone row's index, or else the mean absolute index."""
        each = self.estimates
        if self.signed:
            return each[0]
        mean = RowMean(self._answers, features=slice(n_pairs(self.d)))
        found = Estimates(mean.mean, *mean.interval(self.view.level))
        return found.without_rounding(self.view.rounding.mean(axis=0))[:, self.view.output]

    @property
    def label(self) -> str:
        return "Interaction index" if self.signed else "Mean absolute interaction index"

    def strongest_pairs(self, most: int | None, among: Ints | None = None) -> Ints:
        """Largest first. `among` names the features that they may be of."""
        order = np.argsort(-np.abs(self.overall.mean), kind="stable")
        if among is not None:
            order = order[np.isin(np.array(pair_members(self.d))[:, order], among).all(axis=0)]
        return order[: None if most is None else whole("max_pairs", most)]

    def strongest_features(self, most: int | None) -> Ints:
        """In the order in which they turn up among the pairs, from the largest down."""
        members = np.column_stack(pair_members(self.d))[self.strongest_pairs(None)].ravel()
        order = np.argsort(np.unique(members, return_index=True)[1])
        return order[: None if most is None else whole("max_features", most, least=2)]

    def partner(self, feature: int) -> int:
        """The feature that this one interacts with most."""
        place = int(np.abs(self.overall.mean[partners(self.d)[feature]]).argmax())
        return place + (place >= feature)

    def between(self, i: Ints, j: Ints) -> Estimates:
        return self.overall[pair_place(i, j, self.d)]

    def notes(self, doubt: str, shown: Estimates, *others: str) -> list[str]:
        """For the title. `doubt` says how a pair whose interval holds zero is marked."""
        level = f"{100 * self.view.level:.6g}%"
        marks = [f"{doubt}: in doubt, as the {level} interval holds zero"]
        return [*self.view.notes, *others, *marks * bool(shown.in_doubt.any())]
