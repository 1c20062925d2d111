"""The one result type, and `solved`, which makes one.

The methods document the public interface. They check their options, and hand the work on.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from bayeshap._core.checks import one_of, probability, whole
from bayeshap._core.types import Floats
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._games.base import Problem
from bayeshap._games.plain import PlainProblem
from bayeshap._io.checkpoints import with_identity
from bayeshap._io.stripped import for_sharing
from bayeshap._models.members import Members
from bayeshap._models.model import Model
from bayeshap._result import selection
from bayeshap._result.audit_record import audit_record
from bayeshap._result.cautions import warned
from bayeshap._result.diagnosis.diagnosis import Diagnosis, diagnose
from bayeshap._result.exports.to_shap import to_shap
from bayeshap._result.interactions.interactions import Interactions
from bayeshap._result.plotting import Plots
from bayeshap._result.reasons import Texts, reasons_table
from bayeshap._result.tables import Tables
from bayeshap._result.zoom import settings_for, zoomed
from bayeshap._run.ensemble import pooled_of
from bayeshap._run.record import Record
from bayeshap._run.refining.handed_back import handed_back, with_functions
from bayeshap._run.refining.refine import Changes, refine, refit
from bayeshap._run.scheduler import solve
from bayeshap._run.spans import of_part
from bayeshap._stopping.importance import needs
from bayeshap._stopping.rule import Rule
from bayeshap._tables.compact import noting_masked_categories

if TYPE_CHECKING:
    import pandas as pd
    from xarray import DataTree

PARTIAL_NOTE = (
    "bayeshap kept the work done so far as this exception's `partial_result` (at a prompt: "
    "sys.last_value.partial_result). Its refine(model) goes on from there."
)


class Explanation:
    """Shapley values with their joint posterior, as every `explain` function returns them.

    A result never changes, and is not built by hand. `result[i]` takes one row of it; a slice,
    a list of positions or a mask takes several. As in shap, `result[:, "age"]` takes a feature
    and `result[:, :, "bad"]` an output, by name or by position. `sel` goes by labels.

    Examples
    --------
    >>> import bayeshap as bs
    >>> gloves = lambda s: s[:, :2].any(axis=1) & s[:, 2]
    >>> result = bs.explain_game(gloves, 3)
    >>> result.values.round(3), result.stop_reason
    (array([0.167, 0.167, 0.667]), 'exact')
    """

    def __init__(self, record: Record, *, one_row: bool = False) -> None:
        self._record = record
        self._has_rows = record.description.per_row and not one_row
        self._has_outputs = record.answers.shape[2] != 1

    @property
    def values(self) -> Floats:
        """The Shapley values: posterior means, which add up to `predictions - base_values`.

        Their shape is (rows, features, outputs), without the rows for a game or for one row
        taken by `result[i]`, and without the outputs where there is only one.
        """
        values: Floats = self._by_feature(self._record.answers.mean)
        return values

    @property
    def std(self) -> Floats:
        """The posterior standard deviation of each value."""
        std: Floats = self._by_feature(self._record.answers.std)
        return std

    @property
    def members(self) -> Floats | None:
        """For an `Ensemble`, each member's values, of shape (members, *values.shape); else None.

        Sampled members are only as precise as their spread needs.
        """
        if (pooled := pooled_of(self._record)) is None:
            return None
        return np.stack([self._by_feature(values) for values in pooled.spread.values])

    @property
    def refits(self) -> Self | None:
        """Under `refits=`, the `Explanation` of that ensemble for the same rows; else None.

        Its `members` holds each refit's values.
        """
        return None if self._record.refits is None else self._like(self._record.refits)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper ends of each value's central credible interval.

        Parameters
        ----------
        level : float
            The chance that an interval holds its exact value.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s.sum(axis=1) ** 2, 2)
        >>> result.interval(0.9)
        (array([2., 2.]), array([2., 2.]))
        """
        low, high = self._record.answers.interval(probability("level", level))
        return self._by_feature(low), self._by_feature(high)

    def draws(self, n: int = 1000, *, seed: int | None = None) -> Floats:
        """Joint posterior draws of shape (n, *values.shape). Each adds up as the values do.

        Rows and outputs are drawn independently of each other. For an `Ensemble` they are drawn
        together, and each draw adds up as a member would.

        Parameters
        ----------
        n : int
            The number of draws.
        seed : int, optional
            By default the run's own, so that the same call gives the same draws.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s.sum(axis=1) ** 3, 12, budget=200).draws(500).shape
        (500, 12)
        """
        found = self._record.answers.draws(whole("n", n), self._seed(seed))
        shaped = self._by_feature(found.swapaxes(0, 1))
        draws: Floats = shaped.swapaxes(0, 1) if self._has_rows else shaped
        return draws

    @property
    def interactions(self) -> Interactions:
        """Every pair's interaction with its interval, for a result made with `order=2`."""
        return Interactions(self._record, self._has_rows)

    @property
    def base_values(self) -> Any:
        """The value of no feature, for each row and output: the background's mean prediction."""
        return self._shaped(self._record.answers.base)

    @property
    def predictions(self) -> Any:
        """The value of all features, for each row and output: the model's prediction."""
        return self._shaped(self._record.answers.prediction)

    @property
    def feature_names(self) -> list[str]:
        """The name of each feature, group or player."""
        return list(self._record.description.feature_names)

    @property
    def output_names(self) -> list[str] | None:
        """The names of the explained outputs, or None for a model that has only one."""
        names = self._record.description.output_names
        return None if names is None else list(names)

    @property
    def data(self) -> Any:
        """What was explained: the rows, the tokens or the image. None for a plain game."""
        data = selection.selected_data(self._record)
        if self._record.description.per_row and not self._has_rows and isinstance(data, np.ndarray):
            return data[0]
        return data

    @property
    def answer(self) -> str | None:
        """For `explain_generation`, the language model's whole answer; else None."""
        generation = self._record.description.generation
        return None if generation is None else generation.answer

    @property
    def n_evaluations(self) -> Any:
        """The inputs that the model was asked about: one number, or one for each row."""
        return self._per_row(self._record.answers.spent)

    @property
    def stop_reason(self) -> Any:
        """Why the run ended, as one string or one for each row.

        `"exact"`: nothing was left to try. `"met"`: the rule holds. `"tied"`: it holds, with
        values too close to tell apart. `"budget"`: the budget is spent. `"time"` and
        `"interrupted"`: the run was cut short, and `refine` goes on with it.
        """
        return self._per_row(self._record.answers.reasons)

    @property
    def settings(self) -> Mapping[str, Any]:
        """The options that made this result, and the `version` of bayeshap, as an audit record.

        `json.dumps(dict(result.settings))` writes it. `"model"` has the model's name and a digest
        of its predictions, and `"background"` its size and a digest of its cells. With `refits=`,
        `"refits"` has their number and a digest of their predictions. The options of the calls
        before the last `refine` or `refit` are under `"earlier"`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s.sum(axis=1) ** 3, 12, budget=200, seed=7)
        >>> result.settings["budget"], result.settings["seed"]
        (200, 7)
        """
        return audit_record(self._record.with_all_features())

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each value with its interval, largest first, and a note on what the intervals cover.

        Parameters
        ----------
        level : float
            The level of the intervals.

        Returns
        -------
        DataFrame
            Indexed by (row,) (output,) feature, with the feature's own `data`, and `value`,
            `std`, `lower`, `upper` and `p_positive`. With `refits=`, `refit_lower` and
            `refit_upper` are the value plus or minus t times the refits' standard deviation.

        Examples
        --------
        >>> import bayeshap as bs
        >>> print(bs.explain_game(lambda s: s @ [1, -3], 2).summary())
        Shapley values with 95% credible intervals
                  value    std   lower   upper p_positive
        feature
        x1       -3.000  0.000  -3.000  -3.000      0.000
        x0        1.000  0.000   1.000   1.000      1.000
        Base value 0, prediction -2.
        6 evaluations: exact.
        The values have no sampling error, so the intervals have no width.
        """
        return self._tables.summary(level)

    def top(
        self, k: int | None = None, *, by: str | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The k leading features of each row, each with its chance of being among them.

        Parameters
        ----------
        k : int, optional
            How many features. By default, as in the run's `TopK` rule, or else up to 5.
        by : {"magnitude", "positive", "negative"}, optional
            What leads. By default, as in the run's `TopK` rule, or else by magnitude; for
            `explain_global`, the features that most lower the loss.
        level : float
            The level of the intervals.

        Returns
        -------
        DataFrame
            Indexed as `summary`, with `rank`, `data`, `value`, `lower`, `upper` and `p_top`.
            With `refits=`, `p_refit` is the share of the refits whose top k has the feature too.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s @ [1, -3, 2], 3).top(2)["p_top"].to_dict()
        {'x1': 1.0, 'x2': 1.0}
        """
        return self._tables.top(k, by, level)

    def reasons(
        self, k: int = 4, text: Texts | None = None, exclude: Iterable[Any] = ()
    ) -> pd.DataFrame:
        """For each row, the features that most raise the output, as for a notice of refusal.

        A feature that lowers the output is never a reason, so a row may have fewer than k.

        Parameters
        ----------
        k : int
            The most reasons for a row.
        text : mapping, optional
            Your wording for each feature: a string, or a function from the row's own cell to one.
            Features that it leaves out go by their names.
        exclude : list of str
            Features that may not be named. The next ones take their places.

        Returns
        -------
        DataFrame
            A line for each reason: (`row`,) (`output`,) `prediction`, `state`, `rank`, `feature`,
            `reason`, (`data`,) `value`, its 95% interval's `lower` and `upper`, and `p_top`, the
            chance that it is among the reasons: for an `Ensemble`, among one more member's.
            `state` is `"settled"`, `"tied"` (no budget will decide the list) or `"cut short"`
            (more evaluations may change it). A row with no reason has no line, unless it was
            cut short. With `refits=`, `p_refit` is the share of the refits that list it too.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain(lambda x: x @ [1, -3, 2], [[1, 1, 1]], background=[[0, 0, 0]])
        >>> result.reasons(text={"x2": "Too much debt"})["reason"].tolist()
        ['Too much debt', 'x0']
        """
        return reasons_table(self._record, k, text, exclude)

    def sel(self, *, row: Any = None, feature: Any = None, output: Any = None) -> Self:
        """A part of the result, by label, as in xarray.

        One label drops its axis from the arrays; a list keeps it. A part that lacks features or
        outputs can't be refined, and its ranks are among the features that it has.

        Parameters
        ----------
        row : label, list or slice, optional
            In the index of the explained DataFrame. Other rows are labelled from 0.
        feature, output : name, list or slice, optional
            Among `feature_names` and `output_names`. A slice holds both its ends.

        Examples
        --------
        >>> import pandas as pd
        >>> import bayeshap as bs
        >>> X = pd.DataFrame({"age": [30.0, 50.0], "debt": [1.0, 3.0]}, index=["Ann", "Bo"])
        >>> result = bs.explain(lambda x: x["age"] + x["debt"], X, X)
        >>> float(result.sel(row="Bo", feature="age").values)
        10.0
        """
        labels = {"row": row, "feature": feature, "output": output}
        return self._part(selection.by_label(self._record, self._has_rows, labels))

    def probability_positive(self) -> pd.Series | pd.DataFrame:
        """The posterior chance that each value is above zero. An exact zero has one half.

        Returns
        -------
        Series or DataFrame
            Shaped as `values`. With both rows and outputs, the columns are (feature, output).

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s @ [1, -3], 2).probability_positive().to_dict()
        {'x0': 1.0, 'x1': 0.0}
        """
        return self._tables.probability_positive()

    def rank_probabilities(
        self, *, by: str | None = None, of: str = "value", population: bool = False
    ) -> pd.DataFrame:
        """The posterior chance that each feature holds each rank. Equal values share ranks.

        Parameters
        ----------
        by : {"magnitude", "positive", "negative"}, optional
            As in `top`.
        of : {"value", "importance"}
            Whether to rank each row's values, or the features' importance over all rows.
        population : bool
            With `of="importance"`, as in `importance`.

        Returns
        -------
        DataFrame
            Indexed by (row,) (output,) feature, with a column for each rank from 1.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s @ [1, -3], 2).rank_probabilities()[1].to_dict()
        {'x0': 0.0, 'x1': 1.0}
        """
        return self._tables.rank_probabilities(by, of, population)

    def importance(
        self, level: float = 0.95, population: bool = False, by: Any = None
    ) -> pd.DataFrame:
        """The mean absolute value over the rows, largest first, with its interval.

        For an `Ensemble` it is the mean of the members' own importances.

        Parameters
        ----------
        level : float
            The level of the intervals.
        population : bool
            Whether they are for these rows, or for the population that the rows were
            independently drawn from.
        by : str or array, optional
            A column's name, or a label for each row. Each cohort then has its own lines, and its
            number of `rows`. To test whether two differ, use `compare`.

        Returns
        -------
        DataFrame
            Indexed by (cohort,) (output,) feature, with `importance`, `lower` and `upper`. With
            `refits=`, also `refit_lower` and `refit_upper`, as in `summary`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain(lambda x: x @ [1, -3], [[1, 1], [-3, 1]], background=[[0, 0]])
        >>> result.importance()["importance"].to_dict()
        {'x1': 3.0, 'x0': 2.0}
        """
        return self._tables.importance(level, population, by)

    def to_frame(self, level: float = 0.95, *, wide: bool = False) -> pd.DataFrame:
        """A long table with one line for each value, in the order of `values.ravel()`.

        Parameters
        ----------
        level : float
            The level of the intervals.
        wide : bool
            Give a line for each row instead, indexed by its label. The columns are each feature's
            value, `base_value` and `prediction`, or `age[name]` and so on for each of several
            outputs. Under `target=`, `output` names each row's own.

        Returns
        -------
        DataFrame
            With columns (`row`,) `feature`, (`output`,) and those of `summary`. Each has one type,
            as Parquet and polars need: `data` is text unless every feature is a number.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s @ [1, -3], 2).to_frame().columns.tolist()
        ['feature', 'value', 'std', 'lower', 'upper', 'p_positive']
        >>> bs.explain(lambda x: x @ [1, -3], [[1, 1], [2, 0]], [[0, 0]]).to_frame(wide=True)
            x0   x1  base_value  prediction
        0  1.0 -3.0         0.0        -2.0
        1  2.0  0.0         0.0         2.0
        """
        return self._tables.to_frame(level, wide)

    def evaluations_to_go(self, rule: Rule | None = None) -> Any:
        """A forecast of the further evaluations that a rule needs: one number, or one a row.

        It is 0 where the rule holds, and infinite where no number of evaluations would do.

        Parameters
        ----------
        rule : Width, Sign or TopK, optional
            By default, the run's own.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s @ range(20) > 95, 20, budget=200)
        >>> result.evaluations_to_go(bs.Width(relative=0.02)) > 200
        True
        """
        rule = self._record.settings.rule if rule is None else rule
        if not isinstance(rule, Rule):
            raise TypeError("Give a stopping rule to forecast, such as Width(relative=0.05).")
        record = self._record.with_all_features()
        names, answers = record.description.feature_names, record.answers
        rule._check(names)
        return self._per_row(needs(answers, rule, names, range(len(answers))))

    def evaluations(self) -> pd.DataFrame:
        """For a game, a text or an image: the coalitions and the values that were paid for.

        Returns
        -------
        DataFrame
            A bool column for each feature, then `value`, or `value[name]` for each of several
            outputs, after any link. A coalition that was asked twice has two lines.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s @ [1, -3], 2).evaluations().drop_duplicates()
              x0     x1  value
        0  False  False    0.0
        1   True   True   -2.0
        2   True  False    1.0
        3  False   True   -3.0
        """
        from bayeshap._result.exports.to_frame import evaluations_table

        return evaluations_table(self._record)

    @property
    def plot(self) -> Plots:
        """The plots, such as `result.plot.forest()` and `result.plot.convergence()`."""
        return Plots(self._record)

    def diagnose(self) -> Diagnosis:
        """Whether to trust the result, which source of error dominates, and what to do next.

        It makes no model call. So it can find a fault, but only `check_calibration` tests the
        intervals against exact values.

        Returns
        -------
        Diagnosis
            It prints in plain words. Programs read `trustworthy`, `settled`, `sources`, `stable`
            and `groups`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s.sum(axis=1) ** 3, 5).diagnose().verdict
        'Trust these values: they are exact.'
        """
        return diagnose(self._record)

    def to_arviz(
        self, *, draws: int | None = None, predictive: bool = False, seed: int | None = None
    ) -> DataTree:
        """The posterior as the `xarray.DataTree` that ArviZ reads.

        `posterior` holds `shapley` over chain, draw, (row,) feature (, output). For `NumPyro`
        these are the sampler's own chains, and `sample_stats` comes with them. Otherwise they
        are four chains of independent draws.

        To see convergence, plot the group `rounds`, which has each value's posterior after each
        round: `arviz_plots.plot_forest(tree, group="rounds", combined=True)`. R-hat, effective
        sample sizes and trace plots say nothing under the default engine, where R-hat is always
        1.00. Under `NumPyro` they show whether NUTS mixed, and not whether there were enough
        evaluations.

        Parameters
        ----------
        draws : int, optional
            For each chain. By default 1,000, or all that the sampler made.
        predictive : bool
            Whether to add `observed_data`, `posterior_predictive` and `log_likelihood`, each
            with one variable, `value`, and `constant_data`, which says what was observed. Each
            observation is predicted from the others by the closed-form regression, also under
            `NumPyro`. Rows that are exact have no observations.
        seed : int, optional
            By default the run's own.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: (s @ range(12)) ** 3, 12, budget=100)
        >>> dict(result.to_arviz().posterior.sizes)
        {'chain': 4, 'draw': 1000, 'feature': 12}
        """
        from bayeshap._result.exports.to_arviz import to_arviz

        one_of("predictive", predictive, (True, False))
        return to_arviz(
            self._record,
            has_rows=self._has_rows,
            draws=None if draws is None else whole("draws", draws),
            predictive=predictive,
            seed=self._seed(seed),
        )

    def to_shap(self, level: float = 0.95) -> Any:
        """A `shap.Explanation`, with the intervals as its `lower_bounds` and `upper_bounds`.

        It needs the shap package, whose plots then work on it.

        Parameters
        ----------
        level : float
            The chance that an interval holds its exact value.

        Examples
        --------
        >>> import bayeshap as bs
        >>> bs.explain_game(lambda s: s @ [1, 2], 2).to_shap().upper_bounds
        array([1., 2.])
        """
        exported = to_shap(self._record, self._has_rows, probability("level", level))
        if selection.has_one_feature(self._record):
            return exported[:, 0] if self._has_rows else exported[0]
        return exported

    def refine(
        self,
        model: Any,
        *,
        order: int | None = None,
        budget: int | None = None,
        until: Rule | None = None,
        noisy: bool = False,
        refits: Any = None,
        background: Any = None,
        loss: Callable[..., Any] | None = None,
        removal: Callable[..., Any] | None = None,
        gradient: Callable[..., Any] | Literal[True] | None = None,
        prior: Callable[..., Any] | None = None,
        template: Callable[..., Any] | None = None,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        seconds: float | None = None,
    ) -> Self:
        """A new result that builds on every evaluation already paid for.

        With neither `budget` nor `until`, an interrupted run finishes as it would have unbroken.
        The explained rows and up to three more inputs are asked again, within the budget, to
        check that the model is the same.

        Parameters
        ----------
        model : callable or estimator
            The model, or the game, that was explained.
        order : int, optional
            2 adds the interactions. A game's evaluations already hold them. Against a large
            background they need more: without a `budget`, up to the default one anew.
        budget : int, optional
            The new total for each row. Given alone, it goes towards the last rule if some row
            has not met that yet, and is otherwise spent.
        until : Width, Sign or TopK, optional
            A new stopping rule. Given alone, it may spend the default budget anew, or what is
            left of the last budget if that is more.
        noisy : bool
            Go on as with `noisy=True`, for a model that has turned out to be random. Evaluated
            coalitions are kept. A sample of background rows, or an enumeration, starts afresh.
        refits : Ensemble, optional
            The result's refits, to go on with them too, or refits for a result that has none.
            That is also how a loss, a text or an image gets them. Without it, `result.refits`
            stays as it is.
        background : array or DataFrame, optional
            Checked against the background that the result keeps. It also gives back the names
            of the unused categories, which the file or the pickle of some rows leaves out.
        loss, removal, gradient, prior, template : callable, optional
            Your own functions, for a loaded result that was made with them.
        batch_size, n_jobs, progress, checkpoint, seconds : optional
            As for `explain`.

        Raises
        ------
        ValueError
            If the model, the refits or the background are evidently other ones.

        Examples
        --------
        >>> import bayeshap as bs
        >>> game = lambda s: s.sum(axis=1) ** 3 * s[:, 0]
        >>> rough = bs.explain_game(game, 10, budget=100)
        >>> rough.refine(game, budget=2**10).stop_reason
        'exact'
        """
        self._record.require_evidence("refine")
        execution = with_identity(
            Execution(batch_size, n_jobs, progress, checkpoint, seconds=seconds)
        )
        one_of("noisy", noisy, (True, False))
        functions = {"loss": loss, "removal": removal, "gradient": gradient, "prior": prior}
        record = handed_back(self._record, model, functions | {"template": template}, background)
        if isinstance(record.problem, PlainProblem):
            model = record.problem.model_from(model, noisy or record.settings.noisy)
        salvage = partial(_keep_partial, one_row=not self._has_rows)
        changes = Changes(budget, until, order, noisy)
        with noting_masked_categories(record.problem):
            record = refine(record, model, refits, changes, execution, salvage)
            return self._like(warned(record, refits is not None))

    def refit(self, engine: Engine) -> Self:
        """A new result from the same evaluations under another engine, with no model call.

        Parameters
        ----------
        engine : Conjugate or NumPyro
            The engine, with its priors.

        Examples
        --------
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s.sum(axis=1) ** 3, 12, budget=200)
        >>> result.refit(bs.Conjugate(interactions=False)).n_evaluations
        200
        """
        self._record.require_evidence("refit")
        return self._like(warned(refit(self._record, engine)))

    def span(self, part: str | tuple[int, int]) -> Self:
        """For `explain_generation`: the result for a part of the answer, with no model call.

        It explains the log-probability of the tokens that overlap the part, given the prompt and
        the answer before them. It is fitted again from the same evaluations, so it has intervals
        and a `stop_reason` of its own, and `refine` goes on with it.

        Parameters
        ----------
        part : str or (int, int)
            A text that the answer has once, or its (start, stop) offsets in `answer`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> def score(prompts, answer):
        ...     return [[-(word not in prompt) for word in answer.split()] for prompt in prompts]
        >>> result = bs.explain_generation(score, ["Ada did.", "In 1843."], answer="Ada 1843")
        >>> abs(result.span("Ada").values).round(3)
        array([1., 0.])
        """
        return self._like(of_part(self._record, part))

    def zoom(
        self,
        model: Any,
        parts: int | str | Iterable[str | int] = 3,
        *,
        budget: int | None = None,
        until: Rule | None = None,
        template: Callable[..., Any] | None = None,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        seconds: float | None = None,
    ) -> Self:
        """For a text, a generation or an image: a new result with some parts cut one step finer.

        A passage goes to paragraphs, a paragraph to sentences, a sentence to words, and a segment
        to its quarters. The other parts stay players. It is a game of its own, with new model
        calls, and the pieces' values need not add up to their part's old value.

        Parameters
        ----------
        model : callable or estimator
            The model that was explained.
        parts : int, or str, or list of str or int
            How many to cut, in the order of `top` and among those that can be cut. Or else which
            parts, by name or by position.
        budget, until : optional
            For the new game. With neither, it has those of this result.
        template : callable, optional
            Your own function, for a loaded result that was made with it.
        batch_size, n_jobs, progress, checkpoint, seconds : optional
            As for `explain`.

        Examples
        --------
        >>> import bayeshap as bs
        >>> model = lambda texts: [text.count("good") for text in texts]
        >>> result = bs.explain_text(model, "It is long. Very good.", tokens="sentences")
        >>> result.zoom(model, 1).feature_names
        ['It is long.', 'Very', 'good']
        """
        self._record.require_evidence("zoom")
        execution = Execution(batch_size, n_jobs, progress, checkpoint, seconds=seconds)
        record = with_functions(self._record, {"template": template})
        problem = zoomed(record, parts, self._tables._order(None))
        settings = settings_for(record, len(problem.players), budget, until)
        asked = Model(problem.model_from(model, settings.noisy), record.outputs, settings.noisy)
        record = solve(problem, asked, settings, with_identity(execution), _keep_partial)
        return self._like(warned(record))

    def save(self, path: str | os.PathLike[str], *, evidence: bool = True) -> None:
        """Write the result to a file, which `bayeshap.load` reads.

        The file holds the explained rows and the background, and no code. It replaces any file
        at `path`, and only once it is complete. A selection is saved without the features,
        outputs and rows that it leaves out, as it is in a pickle or a report.

        Parameters
        ----------
        path : path
            Used as it is. The usual suffix is `.bayeshap`.
        evidence : bool
            False keeps only the answer and the explained rows: no background and no evaluations.
            The file is far smaller, and serves for everything but `refine` and `refit`.

        Examples
        --------
        >>> import tempfile
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s.sum(axis=1) ** 2, 2)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     result.save(f"{folder}/square.bayeshap")
        ...     bs.load(f"{folder}/square.bayeshap").values
        array([2., 2.])
        """
        from bayeshap._io.results import write

        one_of("evidence", evidence, (True, False))
        write(path, self._record, one_row=not self._has_rows, evidence=evidence)

    def report(
        self,
        path: str | os.PathLike[str],
        title: str | None = None,
        rows: Any = None,
        text: Texts | None = None,
        compare: Any = None,
        *,
        exclude: Iterable[Any] = (),
    ) -> None:
        """Write one HTML file for a reader who has no Python, and perhaps no network.

        It shows the explained rows, and no background row. Of several outputs it details the one
        that the plots take by default; `sel(output=...)` picks another.

        Parameters
        ----------
        path : path
            Any file there is replaced.
        title : str, optional
            The page's heading.
        rows : int, slice, list of positions or mask, optional
            How many rows to list one by one, or which. By default all, up to 2,000. The charts
            cover every row in any case, but name none that is not listed.
        text, exclude : optional
            As for `reasons`. The charts still show an excluded feature.
        compare : Explanation or DataFrame, optional
            An earlier result to compare this one with, or a table from `bayeshap.compare`.

        Examples
        --------
        >>> import tempfile
        >>> import bayeshap as bs
        >>> result = bs.explain_game(lambda s: s @ [1, -3], 2)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     result.report(f"{folder}/game.html", title="Two players")
        """
        from bayeshap._result.report.write import write_report

        other = compare._record if isinstance(compare, Explanation) else compare
        write_report(self._record, path, title, rows, text, other, exclude)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_record": for_sharing(self._record)}

    def __repr__(self) -> str:
        return repr(self._tables.glance())

    def _repr_html_(self) -> str:
        table = str(self._tables.glance()._repr_html_())
        if self._record.description.text is not None and self._record.answers[0].fit:
            return self.plot._html() + table
        return table

    def __len__(self) -> int:
        if not self._has_rows:
            raise TypeError(selection.NO_ROWS)
        return len(self._record.answers)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        """Along the axes of `values`: rows by position, features and outputs also by name."""
        return self._part(selection.by_index(self._record, self._has_rows, key))

    def _part(self, places: selection.Places) -> Self:
        record, has_rows = selection.part_of(self._record, self._has_rows, places)
        return type(self)(record, one_row=not has_rows)

    def _by_feature(self, array: NDArray[Any]) -> Any:
        """From (row, ..., feature, output)."""
        return self._shaped(array[..., 0, :] if selection.has_one_feature(self._record) else array)

    def _shaped(self, array: NDArray[Any]) -> Any:
        """From (row, ..., output)."""
        array = array if self._has_outputs else array[..., 0]
        return array if self._has_rows else array[0]

    def _per_row(self, items: list[Any]) -> Any:
        return np.array(items) if self._has_rows else items[0]

    def _like(self, record: Record) -> Self:
        return type(self)(record, one_row=not self._has_rows)

    def _seed(self, seed: int | None) -> int:
        return self._record.settings.seed if seed is None else whole("seed", seed, least=0)

    @property
    def _tables(self) -> Tables:
        return Tables(self._record, self._has_rows)


def solved(
    problem: Problem,
    model: Model,
    settings: Settings,
    execution: Execution,
    refits: Members | None = None,
) -> Explanation:
    """Run a new call. Every entry point ends here."""
    model.noisy = settings.noisy
    execution = with_identity(execution)
    record = solve(problem, model, settings, execution, _keep_partial, refits=refits)
    return Explanation(warned(record, refits is not None))


def _keep_partial(error: BaseException, record: Record, one_row: bool = False) -> None:
    """Attach the work done so far to the exception that ended a run."""
    with suppress(AttributeError):  # a frozen exception
        error.partial_result = Explanation(record, one_row=one_row)  # type: ignore[attr-defined]
        if PARTIAL_NOTE not in getattr(error, "__notes__", ()):
            error.add_note(PARTIAL_NOTE)
