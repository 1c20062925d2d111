"""The width of one row's intervals against evaluations, with the rule and the forecast."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullFormatter
from scipy.special import stdtrit

from bayeshap._core.answer import Answer, Round
from bayeshap._plots import canvas, words
from bayeshap._plots.view import Estimates, View
from bayeshap._stopping.forecast import evaluations_to_go
from bayeshap._stopping.future import variance_left
from bayeshap._stopping.importance import Importance
from bayeshap._stopping.limited import in_words
from bayeshap._stopping.rule import Rule
from bayeshap._stopping.width import Width

USUAL = Width(relative=0.05)


def rule_for(view: View, until: Rule | None) -> Rule:
    if not isinstance(until, Rule | None):
        raise TypeError(f"until must be a rule such as Width(relative=0.05), not {until!r}.")
    rule = next(rule for rule in (until, view.record.settings.rule, USUAL) if rule is not None)
    rule._check(view.names)
    if isinstance(rule, Importance):  # which is about all the rows, and the plot about one
        rule = rule.rule
    return rule


def hardest(view: View) -> tuple[int, str]:
    """The row to show: of those that no rule has passed the least sure, else the dearest."""
    values = view.estimates
    largest = np.abs(values.mean).max(axis=1)
    doubt = (values.high - values.low).max(axis=1) / np.where(largest > 0, largest, 1)
    unsettled = np.array([answer.reason not in ("exact", "met", "tied") for answer in view.answers])
    if unsettled.any():
        return view.rows[int(np.where(unsettled, doubt, -1).argmax())], "the least certain"
    return view.rows[
        int(np.argmax([answer.spent for answer in view.answers]))
    ], "the slowest to settle"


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
        ax.text(0.5, 0.5, "No interval had any width.", ha="center", transform=ax.transAxes)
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
        growth = (ahead - answer.upfront) / max(answer.spent - answer.upfront, 1)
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
    ax.legend(fontsize=canvas.FONT, framealpha=0.8, edgecolor="none")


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
        axis.set_major_locator(LogLocator(subs=subs))
        axis.set_major_formatter(formatter)
        axis.set_minor_formatter(NullFormatter())
