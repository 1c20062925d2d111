"""A result's interactions as the types of ArviZ, shap and shapiq."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeshap._core.answers import Answers
from bayeshap._core.checks import listing, position
from bayeshap._core.feature_pairs import n_pairs
from bayeshap._core.types import Floats
from bayeshap._result.exports.to_shap import to_shap as values_to_shap
from bayeshap._run.record import Record
from bayeshap._version import __version__

if TYPE_CHECKING:
    from xarray import DataTree

MOST_NUMBERS = 2 * 10**8  # in the matrices of all draws
USUAL_NUMBERS = 25 * 10**6  # in an export whose number of draws is left to us


def require_room(record: Record, draws: int, option: str, chains: int = 1) -> None:
    rows, d, k = record.answers.shape
    each = chains * rows * d * d * k
    if draws * each > MOST_NUMBERS:
        fits = MOST_NUMBERS // each
        raise ValueError(
            f"These draws would hold {draws * each:,} numbers, more than the limit of "
            f"{MOST_NUMBERS:,}. Take fewer rows, as in result[:5].interactions"
            + (f", or pass {option}={fits}." if fits else ".")
        )


def to_arviz(
    record: Record, pairs: Answers, has_rows: bool, draws: int | None, seed: int
) -> DataTree:
    import xarray as xr

    from bayeshap._result.exports.to_arviz import CHAINS, INDEPENDENT

    (rows, width, k), names = pairs.shape, record.description.feature_names
    draws = draws or int(np.clip(USUAL_NUMBERS // (CHAINS * rows * width * k), 25, 1000))
    require_room(record, draws, "draws", CHAINS)
    index = pairs.draws(CHAINS * draws, seed)[:, :, : n_pairs(len(names))]
    coords = {
        "chain": np.arange(CHAINS),
        "draw": np.arange(draws),
        "row": np.arange(rows),
        "pair": [f"{first}:{second}" for first, second in combinations(names, 2)],
        "output": list(record.description.output_names or range(k)),
    }
    attrs = {
        "note": INDEPENDENT,
        "inference_library": "bayeshap",
        "inference_library_version": __version__,
    }
    variable = list(coords), index.reshape(CHAINS, draws, rows, -1, k)
    lacking = dict.fromkeys(["row"] * (not has_rows) + ["output"] * (k == 1), 0)
    posterior = xr.Dataset({"interaction": variable}, coords, attrs).isel(lacking, drop=True)
    return xr.DataTree.from_dict({"posterior": posterior})


def to_shap(
    record: Record, has_rows: bool, values: Floats, std: Floats, lower: Floats, upper: Floats
) -> Any:
    own = values_to_shap(record, has_rows, 0.95)
    return type(own)(
        values,
        base_values=own.base_values,
        data=own.data,
        feature_names=list(record.description.feature_names),
        lower_bounds=lower,
        upper_bounds=upper,
        error_std=std,
    )


def to_shapiq(record: Record, pairs: Answers, output: str | int | None) -> Any:
    try:
        import shapiq
    except ImportError as error:
        raise ImportError("to_shapiq() needs the shapiq package: pip install shapiq") from error

    answers, (_, d, k) = record.answers, record.answers.shape
    names = record.description.output_names or range(k)
    if output is None and k > 1:
        raise ValueError(f"shapiq's values are for one output. Pass output=: {listing(names)}.")
    at = 0 if output is None else position("output", output, names)
    keys = [(), *((j,) for j in range(d)), *combinations(range(d), 2)]
    found = [
        shapiq.InteractionValues(
            np.append(base, np.roll(entries, d)),
            index="k-SII",
            max_order=2,
            n_players=d,
            min_order=0,
            interaction_lookup={key: place for place, key in enumerate(keys)},
            estimated=reason != "exact",
            estimation_budget=spent,
            baseline_value=float(base),
        )
        for entries, base, reason, spent in zip(
            pairs.mean[..., at], answers.base[:, at], answers.reasons, answers.spent, strict=True
        )
    ]
    return found if len(found) > 1 else found[0]
