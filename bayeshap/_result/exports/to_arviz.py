"""A result as the DataTree that ArviZ reads."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from bayeshap._core.answers import Answers, ExactAnswers
from bayeshap._core.checks import warn
from bayeshap._core.evidence import Pairs
from bayeshap._core.types import Floats
from bayeshap._estimators.nuts.engine import joint_statistics
from bayeshap._run.held_out import HeldOut, held_out, why_no_check
from bayeshap._run.record import Record
from bayeshap._version import __version__

CHAINS = 4
MOST_NUMBERS = 10**8  # in one group: 800 MB
INDEPENDENT = (
    "These draws are independent, from a closed form. Their R-hat and effective sample size "
    "always look good, and say nothing of whether enough coalitions were tried. For that, see "
    "how the intervals narrow in the group `rounds`."
)
ROUND_DRAWS = 250  # for each chain. They are evenly spaced quantiles, so that few are enough.
MARGINAL = (
    "Each value's posterior after each round. These draws are right for one value at a time, and "
    "leave out the correlations between values."
)


def to_arviz(
    record: Record, *, has_rows: bool, draws: int | None, predictive: bool, seed: int
) -> xr.DataTree:
    runs = record.answers
    sampled = [run.fit for run in runs if run.fit is not None and run.fit.samples is not None]
    shapes = [fit.samples.shape[:2] for fit in sampled if fit.samples is not None]
    chains, most = min(shapes, default=(CHAINS, 1000))
    if sampled and (draws or 0) > most:
        raise ValueError(
            f"NUTS made {most:,} draws a chain, fewer than draws={draws:,}. Leave out draws, or "
            f"refit with an engine that makes more."
        )
    shape, d, k = (chains, draws or most), runs[0].n_features, len(runs[0].base)
    _require_room(shape, len(runs) * d * k, "posterior")
    values = runs.draws(shape[0] * shape[1], seed).reshape(*shape, len(runs), d, k)
    for i, run in enumerate(runs):
        if run.fit is not None and (chains_of := run.posterior.samples) is not None:
            values[:, :, i] = chains_of[: shape[0], : shape[1]]

    samples = ("chain", "draw")
    groups = {
        "posterior": xr.Dataset({"shapley": ((*samples, "row", "feature", "output"), values)})
    }
    if sampled:
        stats = {name: _statistic(record, name, shape) for name in sampled[0].sample_stats}
        # ArviZ's energy and pair plots take the statistics of one sampler.
        joint = joint_statistics(
            [{n: x[: shape[0], : shape[1]] for n, x in fit.sample_stats.items()} for fit in sampled]
        )
        groups["sample_stats"] = xr.Dataset({name: (samples, x) for name, x in joint.items()})
        if has_rows:
            by_row = {name: ((*samples, "row"), x) for name, x in stats.items()}
            groups["sample_stats_by_row"] = xr.Dataset(by_row)
    else:
        groups["posterior"].attrs["note"] = INDEPENDENT
    if (rounds := _rounds(runs, np.random.default_rng([seed, 4]))) is not None:
        groups["rounds"] = rounds
    if predictive and isinstance(record.found, ExactAnswers):
        warn("The values are exact, from the model's structure, so there is nothing to predict.")
    elif predictive:
        groups |= _checks(record, shape, np.random.default_rng([seed, 3]), has_rows)

    coords: dict[str, Any] = {
        "row": np.arange(len(runs)),
        "feature": list(record.description.feature_names),
        "output": list(record.description.output_names or range(k)),
    }
    lacking = dict.fromkeys(["row"] * (not has_rows) + ["output"] * (k == 1), 0)
    for name, group in groups.items():
        group = group.isel(lacking, missing_dims="ignore")
        numbered = {n: np.arange(group.sizes[n]) for n in samples if n in group.dims}
        labels = {n: x for n, x in coords.items() if n in group.dims}
        groups[name] = group.assign_coords(numbered | labels)
        groups[name].attrs |= {
            "inference_library": "bayeshap",
            "inference_library_version": __version__,
        }
    return xr.DataTree.from_dict(groups)


def _rounds(answers: Answers, rng: np.random.Generator) -> xr.Dataset | None:
    """The marginal posteriors by the evaluations spent so far, on all the rows together.

    A row that has stopped keeps its last posterior. None where no rounds led to the values.
    """
    histories = [answer.history for answer in answers]
    (n, d, k), count = answers.shape, max(map(len, histories))
    if count <= answers.certain:
        return None
    if CHAINS * ROUND_DRAWS * n * d * k * count > MOST_NUMBERS:
        warn("The group `rounds` is left out, as it would be too large. Export fewer rows for it.")
        return None
    mean, spread = np.full((2, n, d, k, count), np.nan)
    dof, spent, trusted = np.full(mean.shape, 3.0), np.zeros(count, int), np.zeros((n, count), bool)
    for row, history in enumerate(histories):
        for number, past in enumerate(history + history[-1:] * (count - len(history))):
            at = np.s_[row, :, :, number]
            mean[at], spread[at], dof[at] = past.mean, past.spread, past.dof
            spent[number] += past.spent
            trusted[row, number] = past.trusted

    # Student's quantiles are slow, and change little with the last digits of 1 / dof.
    inverses, which = np.unique(np.maximum(np.round(1 / dof, 3), 1e-6), return_inverse=True)
    total = CHAINS * ROUND_DRAWS
    quantiles = stdtrit(1 / inverses, (np.arange(total)[:, None] + 0.5) / total)
    ranks = rng.permuted(np.broadcast_to(np.arange(total), (n, d, k, total)), axis=-1)
    drawn = (
        mean + spread * quantiles[np.moveaxis(ranks, -1, 0)[..., None], which.reshape(dof.shape)]
    )
    # A round that paid for no evaluation has the same label as the one before, and replaces it.
    last = np.append(np.diff(spent) > 0, True)
    dims = "chain", "draw", "row", "feature", "output", "evaluations"
    return xr.Dataset(
        {"shapley": (dims, drawn.reshape(CHAINS, ROUND_DRAWS, *dof.shape)[..., last])},
        {"evaluations": spent[last], "trusted": (("row", "evaluations"), trusted[:, last])},
        {"note": MARGINAL},
    )


def _require_room(shape: tuple[int, int], each: int, group: str) -> None:
    if shape[0] * shape[1] * each > MOST_NUMBERS:
        fits = MOST_NUMBERS // (shape[0] * each)
        raise ValueError(
            f"The {group} would hold {shape[0] * shape[1] * each:,} numbers, more than the limit "
            f"of {MOST_NUMBERS:,}. Export fewer rows, as in result[:5].to_arviz()"
            + (f", or pass draws={fits}." if fits else ".")
        )


def _statistic(record: Record, name: str, shape: tuple[int, int]) -> Any:
    """(chain, draw, row). A row that needed no sampler has False or NaN."""
    found = [run.fit.sample_stats.get(name) if run.fit else None for run in record.answers]
    flag = any(x is not None and x.dtype == bool for x in found)
    blank = np.zeros(shape, bool) if flag else np.full(shape, np.nan)
    return np.stack([blank if x is None else x[: shape[0], : shape[1]] for x in found], axis=-1)


def _checks(
    record: Record, shape: tuple[int, int], rng: np.random.Generator, has_rows: bool
) -> dict[str, xr.Dataset]:
    """The observations of all rows in turn, each predicted from its row's other observations.

    Given the noise's scale, that prediction is normal. So its density is the pointwise log
    likelihood of a model that does not factorise, which is what ArviZ's `loo` expects of one.
    """
    reasons = [why_no_check(record, i) for i in range(len(record.answers))]
    rows = [i for i, reason in enumerate(reasons) if reason is None]
    if not rows:
        raise ValueError(f"There is nothing to predict, since {reasons[0]}. Leave out predictive.")
    checks = [held_out(record, i) for i in rows]
    _require_room(shape, sum(check.observed.size for check in checks), "posterior predictive")
    replicas, densities = [], []
    for check in checks:
        dof, k = max(len(np.unique(check.places)), 4), check.sd.shape[1]
        stretch = np.sqrt(dof / rng.chisquare(dof, (*shape, 1, k)))
        sd = check.sd * stretch
        replicas.append(check.predicted + sd * rng.standard_normal(sd.shape))
        densities.append(-0.5 * (check.errors / stretch) ** 2 - np.log(sd * np.sqrt(2 * np.pi)))

    return {
        "observed_data": _values([check.observed for check in checks]),
        "posterior_predictive": _values(replicas),
        "log_likelihood": _values(densities),
        "constant_data": _facts(record, rows, checks, has_rows),
    }


def _values(parts: list[Floats]) -> xr.Dataset:
    """From (..., n, k) for each row. ArviZ's predictive checks take one axis of observations."""
    joined = np.concatenate([part.reshape(*part.shape[:-2], -1) for part in parts], axis=-1)
    dims = ("chain", "draw", "observation")[-joined.ndim :]
    return xr.Dataset({"value": (dims, joined)}, {"observation": np.arange(joined.shape[-1])})


def _facts(record: Record, rows: list[int], checks: list[HeldOut], has_rows: bool) -> xr.Dataset:
    """What each observation is."""
    runs, names = [record.runs[i] for i in rows], np.array(record.description.feature_names)
    sizes, k = [len(check.observed) for check in checks], len(runs[0].base)
    facts = xr.Dataset(coords={"observation": np.arange(sum(sizes) * k)})

    def add(name: str, parts: list[Any], *dims: str) -> None:
        facts[name] = ("observation", *dims), np.repeat(np.concatenate(parts), k, axis=0)

    if has_rows:
        add("explained_row", [np.repeat(rows, sizes)])
    if k > 1:
        outputs = record.description.output_names or range(k)
        facts["explained_output"] = "observation", np.tile(outputs, sum(sizes))
    if all(isinstance(run.evidence, Pairs) for run in runs):
        members = [np.zeros((size, len(names)), bool) for size in sizes]
        seen = [run.evidence.at(check.places) for run, check in zip(runs, checks, strict=True)]
        coalitions, inside, outside = zip(*seen, strict=True)
        for run, member, own in zip(runs, members, coalitions, strict=True):
            member[:, run.players] = own
        add("coalition", members, "feature")
        facts["coalition_value"] = _values(list(inside))["value"]
        facts["complement_value"] = _values(list(outside))["value"]
    elif all(check.features is not None for check in checks):
        add("unit", [run.evidence.rows[c.places] for run, c in zip(runs, checks, strict=True)])
        add("player", [names[check.features] for check in checks])
    return facts
