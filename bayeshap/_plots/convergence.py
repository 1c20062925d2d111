"""One row's intervals from round to round, with the stopping rule and the forecast."""

from __future__ import annotations

import math
import textwrap

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from scipy.special import stdtrit

from bayeshap._core.answers import Answer, Round
from bayeshap._core.types import Ints
from bayeshap._plots import canvas, words
from bayeshap._plots.view import Estimates, View
from bayeshap._stopping.forecast import evaluations_to_go, growth_at, variance_left
from bayeshap._stopping.importance import Importance
from bayeshap._stopping.rule import Rule
from bayeshap._stopping.width import Width, in_words

MOST_ROUNDS = 6  # in the forest
USUAL = Width(relative=0.05)


def convergence(view: View, *, until: Rule | None = None, max_features: int | None = 8) -> Figure:
    rule = rule_for(view, until)
    view = view.one_row(*hardest(view))
    shown, rest = view.split(max_features, fold=False)
    names = words.labels(view, shown)
    pitch = 0.22 + 0.045 * min(len(history_of(view.answer)), MOST_ROUNDS)
    figure = canvas.figure(9.8 + 0.07 * max(map(len, names)), max(1.7 + pitch * len(shown), 4.6))
    left, right = figure.subplots(1, 2, width_ratios=(1.15, 1))
    _narrowing(canvas.lined_axes(left, names), view, shown)
    canvas.title(
        left, f"{100 * view.level:.6g}% credible intervals, round by round", words.top(shown, rest)
    )
    if len(shown) > 12:
        right.set_box_aspect(1)
        right.set_anchor("N")
    widths(canvas.tidy(right), view, rule)
    own = ["the model's own values: no evaluation narrows the range over its refits"]
    canvas.headline(figure, "Convergence", view.notes + own * (view.record.refits is not None))
    return figure


def _narrowing(ax: Axes, view: View, shown: Ints) -> None:
    """ArviZ's forest, given the exact ends of each interval and not draws from it."""
    import arviz_plots
    import xarray as xr

    history = history_of(view.answer)
    picked = np.unique(np.linspace(0, len(history) - 1, MOST_ROUNDS).round().astype(int))
    values = rounds_of(view.answer, view.output, view.level)[picked][:, shown]
    dims, coords = ("feature", "round"), {"feature": np.arange(len(shown)), "round": picked}
    point = xr.Dataset({"shapley": (dims, values.mean.T)}, coords)
    ends = xr.Dataset(
        {"shapley": ((*dims, "ci_bound"), np.stack([values.low.T, values.high.T], axis=-1))},
        {**coords, "ci_bound": ["lower", "upper"]},
    )
    lines = np.arange(len(shown))[:, None] + 0.84 * (
        (np.arange(len(picked)) + 0.5) / len(picked) - 0.5
    )
    colours = [to_hex(colormaps["Blues"](x)) for x in np.linspace(0.95, 0.4, len(picked))[::-1]]
    posterior = point.expand_dims(chain=1, draw=1)
    arviz_plots.plot_forest(
        xr.DataTree.from_dict({"posterior": posterior}),
        combined=True,
        labels=[],
        sample_dims=["chain", "draw"],
        plot_collection=canvas.arviz_collection(
            posterior,
            [ax, ax],
            xr.DataArray(["labels", "forest"], dims="column"),
            aes={"y": list(dims), "color": ["round"]},
            y=list(lines.ravel()),
            color=colours,
        ),
        stats={"trunk": ends, "point_estimate": point},
        visuals={
            "twig": False,
            "trunk": {"width": 1.8},
            "point_estimate": {"size": 9},
            "ticklabels": False,
            "remove_axis": False,
        },
    )
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.set_xlabel(view.on_scale("Shapley value"))
    canvas.zero_line(ax)
    handles = [Line2D([], [], color=colour, linewidth=2) for colour in colours]
    canvas.side_legend(ax, handles, [f"{history[i].spent:,}" for i in picked], "Evaluations")


def rule_for(view: View, until: Rule | None) -> Rule:
    if not isinstance(until, Rule | None):
        raise TypeError(f"until must be a rule such as Width(relative=0.05), not {until!r}.")
    rule = next(rule for rule in (until, view.record.settings.rule, USUAL) if rule is not None)
    rule._check(view.names)
    if isinstance(rule, Importance):  # which is about all the rows, and the plot about one
        rule = rule.rule
    return rule


def hardest(view: View) -> tuple[int, str]:
    """The row to show: the least certain of the unsettled rows, or else the slowest to settle."""
    if view.exact:
        return view.rows[0], ""
    values = view.estimates
    largest = np.abs(values.mean).max(axis=1)
    doubt = (values.high - values.low).max(axis=1) / np.where(largest > 0, largest, 1)
    unsettled = np.array([reason not in ("exact", "met", "tied") for reason in view.joint.reasons])
    if unsettled.any():
        return view.rows[int(np.where(unsettled, doubt, -1).argmax())], "the least certain"
    spent = view.joint.spent
    return view.rows[int(np.argmax(spent))], "the slowest to settle" * (min(spent) < max(spent))


def history_of(answer: Answer) -> tuple[Round, ...]:
    """A network's answer took no rounds, and is shown as one."""
    now = answer.posterior
    return answer.history or (Round(answer.spent, now.mean, now.spread, now.dof, now.trusted),)


def rounds_of(answer: Answer, output: int, level: float) -> Estimates:
    """(rounds, features). The last round's intervals are the result's own."""
    mean = np.stack([past.mean[:, output] for past in history_of(answer)])
    half = np.stack(
        [-stdtrit(past.dof, (1 - level) / 2) * past.spread for past in history_of(answer)]
    )
    low, high = mean - half[..., output], mean + half[..., output]
    low[-1], high[-1] = (end[:, output] for end in answer.posterior.interval(level))
    return Estimates(mean, low, high)


def widths(ax: Axes, view: View, rule: Rule) -> None:
    answer = view.answer
    limits = [leaf for leaf in rule._leaves() if isinstance(leaf, Width) and leaf.of == "values"]
    level = limits[0].level if limits else view.level
    values = rounds_of(answer, view.output, level)
    sizes, spent = values.high - values.low, np.array([past.spent for past in history_of(answer)])
    widest, typical = sizes.max(axis=1), np.median(sizes, axis=1)
    to_go = math.nan if answer.outlook is None else evaluations_to_go(answer, rule, view.names)
    canvas.title(
        ax, f"Width of the {100 * level:.6g}% intervals", _outlook(answer, rule, to_go), 42
    )
    if not (widest > 0).any():
        why = textwrap.fill(f"There is nothing to converge. {_why_no_width(view)}", 44)
        ax.text(0.5, 0.5, why, ha="center", va="center", transform=ax.transAxes)
        ax.set_axis_off()
        return

    ax.set(xscale="log", yscale="log", xlabel="Evaluations", ylabel="Width")
    if len(spent) == 1 and answer.reason == "exact":  # one point spans no range
        ax.set_xlim(answer.spent / 2, answer.spent * 2)
    widest, typical = (np.where(x > 1e-9 * widest.max(), x, np.nan) for x in (widest, typical))
    ax.plot(spent, widest, "o-", color=canvas.NEGATIVE, markersize=5, label="widest")
    ax.plot(spent, typical, "s-", color=canvas.GREY, markersize=3, linewidth=1, label="median")
    early = [not past.trusted for past in history_of(answer)]
    if any(early):
        ax.plot(
            spent[early],
            widest[early],
            "o",
            color=canvas.NEGATIVE,
            markersize=5,
            markerfacecolor=ax.get_facecolor(),
            label="too early for a verdict",
        )
    if answer.reason == "exact":
        ax.axvline(answer.spent, color=canvas.ink(), linewidth=1, label="exact")
    elif to_go > 0:
        goal = answer.spent + (to_go if math.isfinite(to_go) else 10 * answer.spent)
        ahead = np.geomspace(answer.spent, min(goal, answer.exact_at - 0.1 * to_go), 40)
        growth = growth_at(answer, rule, view.names, ahead - answer.spent)
        forecast = widest[-1] * np.sqrt(variance_left(answer, growth))
        ax.plot(ahead, forecast, ":", color=canvas.NEGATIVE, linewidth=1.8, label="forecast")
        if math.isfinite(to_go):
            ax.axvline(goal, color=canvas.ink(), linewidth=1, linestyle="-.", label="expected stop")
    for i, limit in enumerate(leaf for leaf in limits if leaf.level == level):
        threshold = limit._threshold(answer.posterior.mean)[view.output]
        if threshold > 0:
            ax.axhline(threshold, color=canvas.POSITIVE, ls="--", label="threshold" * (i == 0))
    ax.margins(0.06, 0.1)
    _plain_logs(ax)
    # Under the axis, since the lines may cross any corner of the plot.
    inches = np.divide(ax.get_window_extent().size, ax.figure.dpi)
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.5 / inches[1])}
    ax.legend(**place, ncols=3 if inches[0] > 3.6 else 2, fontsize=canvas.FONT, frameon=False)


def _why_no_width(view: View) -> str:
    if view.answer.reason != "exact":
        return "Every evaluation agreed with one fit, so no interval had any width."
    if view.path_dependent:
        return "With no background, the values are computed exactly from the trees' own weights."
    return "The values were computed exactly, in one step and with no sampling."


def _outlook(answer: Answer, rule: Rule, to_go: float) -> list[str]:
    if answer.reason == "exact":
        return [f"exact at {words.counted(answer.spent, 'evaluation')}"]
    if math.isnan(to_go):
        return ["from a network, with no rounds"]
    if to_go == 0:
        return [in_words(rule), f"holds at {words.counted(answer.spent, 'evaluation')}"]
    if math.isinf(to_go):
        return [in_words(rule), "more evaluations will not meet it"]
    more = words.counted(round(float(f"{to_go:.2g}")), "more evaluation")
    return [in_words(rule), f"needs about {more}"]


def _plain_logs(ax: Axes) -> None:
    """Ticks that read as plain numbers, and enough of them on a short range."""
    formats = EngFormatter(sep=""), FuncFormatter(lambda value, _: f"{value:.3g}")
    for axis, formatter in zip((ax.xaxis, ax.yaxis), formats, strict=True):
        low, high = axis.get_view_interval()
        subs = (1,) if high > 150 * low else (1, 2, 5) if high > 8 * low else (1, 1.5, 2, 3, 5, 7)
        even = MaxNLocator(4, integer=axis is ax.xaxis)
        axis.set_major_locator(LogLocator(subs=subs) if high > 2.5 * low else even)
        axis.set_major_formatter(formatter)
        axis.set_minor_formatter(NullFormatter())
