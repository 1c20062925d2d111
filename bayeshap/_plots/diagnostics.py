"""Checks of the intervals: whether NUTS mixed, the regression fits, and coverage is as claimed."""

from __future__ import annotations

import textwrap
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr

from bayeshap._core.types import Floats
from bayeshap._estimators.nuts.mixing import LEAST_ESS, Mixing
from bayeshap._plots import canvas, words
from bayeshap._plots.view import Estimates, View
from bayeshap._run.held_out import held_out, why_no_check

ESS_STYLES = {
    "ess_bulk": {"color": canvas.NEGATIVE, "size": 12, "label": "bulk"},
    "ess_bulk_line": {"color": canvas.NEGATIVE},
    "ess_tail": {"color": canvas.POSITIVE, "size": 12, "label": "tails", "marker": "s"},
    "ess_tail_line": {"color": canvas.POSITIVE},
}


def diagnostics(view: View, *, max_features: int | None = 4) -> Figure:
    reasons = {i: why_no_check(view.record, i) for i in view.rows}
    for i, run in zip(view.rows, view.answers, strict=True):
        if run.fit is not None and run.fit.samples is not None and not run.fit.exact:
            return _sampler(view.one_row(i), max_features)
    for i, reason in reasons.items():
        if reason is None:
            return _regression(view.one_row(i))
    text = f"There is no regression or sampler to check, since {reasons[view.rows[0]]}."
    text += " See diagnose(), or test the intervals with check_calibration." * (not view.exact)
    figure = canvas.figure(7, 1.5)
    canvas.headline(figure, "Diagnostics", view.notes)
    figure.text(0.5, 0.4, textwrap.fill(text, 80), ha="center", va="center")
    return figure


def _regression(view: View) -> Figure:
    check = held_out(view.record, view.rows[0])
    observed, predicted, errors = (
        x[:, view.output] for x in (check.observed, check.predicted, check.errors)
    )
    figure = canvas.figure(11.5, 4.2)
    fit, spread, cover = map(canvas.tidy, figure.subplots(1, 3))
    dots = {
        "s": np.clip(250 / np.sqrt(len(errors)), 2, 20),
        "color": canvas.NEGATIVE,
        "alpha": np.clip(20 / np.sqrt(len(errors)), 0.15, 0.7),
        "linewidths": 0,
        "rasterized": len(errors) > 5000,
    }
    fit.scatter(predicted, observed, **dots)
    ends = [min(predicted.min(), observed.min()), max(predicted.max(), observed.max())]
    fit.plot(ends, ends, color=canvas.GREY, linewidth=0.8)
    fit.set(xlabel="Predicted from the others", ylabel="Observed")
    canvas.title(fit, "Fit", ["a closer fit narrows the intervals"])

    if check.features is None:
        coalitions, _, complements = view.record.runs[view.rows[0]].evidence.at(check.places)
        sizes, paired = coalitions.sum(axis=1), ~np.isnan(complements[:, 0])
        x = np.where(paired, np.minimum(sizes, coalitions.shape[1] - sizes), sizes)
        x = x + np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
        spread.locator_params(axis="x", integer=True)
        label = "smaller coalition of the pair" if paired.all() else "coalition"
        spread.set_xlabel(f"Features in the {label}")
        what = f"{len(errors):,} {'pairs of ' * bool(paired.all())}coalitions"
    else:
        x = predicted
        spread.set_xlabel("Predicted from the others")
        what = f"the estimates from {len(view.record.runs[view.rows[0]].evidence):,} permutations"
    spread.scatter(x, errors, **dots)
    spread.axhspan(-1.96, 1.96, color=canvas.GREY, alpha=0.15, linewidth=0, zorder=0)
    spread.set_ylabel("Error, in standard deviations")
    inside = f"{np.mean(np.abs(errors) <= 1.96):.0%} lie in the 95% band"
    canvas.title(spread, "Errors", [inside])

    _coverage(cover, errors)
    canvas.headline(figure, f"The regression against {what}, each held out", view.notes)
    return figure


def _coverage(ax: Axes, errors: Floats) -> None:
    needed = np.sort(2 * ndtr(np.abs(errors)) - 1)  # the level at which each is just covered
    levels = np.linspace(0, 1, 201)
    ax.plot([0, 100], [0, 100], color=canvas.GREY, linewidth=0.8)
    share = np.searchsorted(needed, levels, side="right") / len(needed)
    ax.plot(100 * levels, 100 * share, color=canvas.NEGATIVE)
    ax.set(xlabel="Level of the prediction (%)", ylabel="Observations within it (%)")
    canvas.title(ax, "Coverage of the observations", ["below the line is overconfident"])


def _sampler(view: View, max_features: int | None) -> Figure:
    import arviz_plots
    import xarray as xr

    posterior = view.answer.posterior
    assert posterior.samples is not None
    mixing = Mixing.of(posterior)
    ess, rhat = mixing.ess[:, view.output], mixing.rhat[:, view.output]
    count = min(len(view.split(max_features, fold=False)[0]), int((ess > 0).sum()))
    if not count:
        raise ValueError("No value of this output varies between draws. Use plot.forest().")
    shown = np.argsort(ess)[:count]
    samples = posterior.samples[:, :, shown, view.output]
    dims = ("chain", "draw", "feature")
    coords = {dim: np.arange(size) for dim, size in zip(dims, samples.shape, strict=True)}
    draws = xr.Dataset({"shapley": (dims, samples)}, coords)
    scaled = (draws - draws.mean(dims[:2])) / draws.std(dims[:2])  # ArviZ takes 1e-15 for zero
    diverging = posterior.sample_stats.get("diverging", np.zeros(samples.shape[:2], bool))
    stats = xr.Dataset({"diverging": (dims[:2], diverging)}, {d: coords[d] for d in dims[:2]})

    figure = canvas.figure(11.5, 1.0 + 1.9 * count)
    grid = figure.subplots(count, 3, squeeze=False, sharex="col")
    by_chain = {"aes": {"color": ["chain"], "overlay": ["chain"]}, "color": list(canvas.SERIES)}
    bare = {"title": False, "xlabel": False}
    for column, draw, data, aes, visuals in (
        (0, arviz_plots.plot_trace, draws, by_chain, {"trace": {"width": 0.5, "alpha": 0.7}}),
        (1, arviz_plots.plot_rank, scaled, by_chain, {"remove_axis": False}),
        (
            2,
            arviz_plots.plot_ess_evolution,
            scaled,
            {},
            {"ylabel": False, **ESS_STYLES},
        ),
    ):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=FutureWarning, module="arviz_plots")
            draw(
                xr.DataTree.from_dict({"posterior": data, "sample_stats": stats}),
                sample_dims=list(dims[:2]),
                plot_collection=canvas.arviz_collection(
                    data, list(grid[:, column]), draws.feature, **aes
                ),
                visuals=bare | visuals,
            )
    names = words.short_names(view.names)
    for j, (trace, rank, size) in zip(shown, grid, strict=True):
        canvas.title(trace, names[j])
        canvas.title(rank, f"R-hat {rhat[j]:.3f}" if rhat[j] > 0 else "one chain")
        canvas.title(size, f"effective sample size {ess[j]:,.0f} (aim: {LEAST_ESS})")
        trace.set_ylabel("Shapley value")
        rank.set_ylabel("ECDF less uniform")
    for ax, label in zip(grid[-1], ("Draw", "Rank among all chains", "Draws"), strict=True):
        ax.set_xlabel(label)
    grid[0, 2].legend(frameon=False, fontsize=canvas.FONT, loc="upper left")
    for ax in grid.flat:
        canvas.tidy(ax)
    notes = [*view.notes, f"{mixing.divergences:,} divergences"]
    notes += [f"the {count} of {len(names):,} features that mixed worst"] * (count < len(names))
    canvas.headline(
        figure, "Did NUTS mix?", [*notes, "this does not show that evaluations suffice"]
    )
    return figure


def calibration(levels: Floats, real: Estimates, notes: Sequence[str], ax: Axes | None) -> Axes:
    ax = canvas.axes(ax, 5.6, 5.2)
    x, start = 100 * levels, 100 * min(levels.min(), real.low.min()) - 3
    ax.fill_between([start, 100], [start, 100], start, color=canvas.POSITIVE, alpha=0.07, lw=0)
    ax.plot([start, 100], [start, 100], color=canvas.GREY, linewidth=1)
    ax.vlines(x, 100 * real.low, 100 * real.high, canvas.NEGATIVE, gid="intervals")
    ax.plot(x, 100 * real.mean, "o-", color=canvas.NEGATIVE, markersize=5, linewidth=1)
    ax.text(0.03, 0.96, "intervals wider than needed", va="top", transform=ax.transAxes)
    ax.text(0.97, 0.04, "intervals too narrow", ha="right", transform=ax.transAxes)
    ax.set(xlim=(start, 101), ylim=(start, 101))
    ax.set(xlabel="Level that the intervals claim (%)", ylabel="Exact values within them (%)")
    canvas.title(
        ax, "Calibration against exact values", [*notes, "bars: the check's own 95% range"]
    )
    return ax
