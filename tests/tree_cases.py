"""Small tables, and Shapley values by enumeration through a model's own predictions."""

from math import comb

import numpy as np
import pandas as pd


def loans(n=300, seed=0, categories=True, missing=True):
    """A frame of floats, integers, gaps and categories, and a score that mixes them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": rng.normal(size=n),
            "region": pd.Categorical(rng.choice(["north", "east", "south", "west", "isle"], n)),
            "debt": rng.normal(size=n).round(1),
            "children": rng.integers(0, 4, n),
            "plan": pd.Categorical(rng.choice([30, 10, 20], n)),
        }
    )
    score = (
        frame["income"] * (frame["children"] > 1)
        + frame["region"].isin(["north", "isle"]) * (1 + frame["debt"])
        + (frame["plan"] == 20)
        + 0.5 * rng.normal(size=n)
    ).to_numpy()
    if missing:
        frame.loc[rng.random(n) < 0.15, "debt"] = np.nan
        frame.loc[rng.random(n) < 0.1, "region"] = np.nan
    if not categories:
        frame = frame.assign(region=frame["region"].cat.codes, plan=frame["plan"].astype(int))
    return frame, score - np.median(score)


def enumerated(predict, rows, background, owners=None, weights=None):
    """(rows, players[, outputs]). `owners` holds each column's player, or -1 if it is fixed."""
    owners = np.arange(rows.shape[1]) if owners is None else np.asarray(owners)
    d, n, m = owners.max() + 1, len(background), len(rows)
    masks = (np.arange(2**d)[:, None] >> np.arange(d) & 1).astype(bool)
    keep = masks[:, owners] | (owners < 0)
    # (row, coalition, background row, column) the line of `both` that each cell comes from
    lines = np.where(keep[:, None], n + np.arange(m)[:, None, None, None], np.arange(n)[:, None])
    lines = lines.reshape(-1, len(owners))
    if isinstance(rows, pd.DataFrame):
        both = pd.concat([background, rows], ignore_index=True)
        batch = pd.DataFrame({c: both[c].array.take(lines[:, j]) for j, c in enumerate(both)})
    else:
        batch = np.take_along_axis(np.concatenate([background, rows]), lines, axis=0)
    answers = np.asarray(predict(batch), float)
    worths = np.average(answers.reshape(m, 2**d, n, *answers.shape[1:]), axis=2, weights=weights)
    share = np.array([1 / (d * comb(d - 1, size)) for size in range(d)] + [0])
    size = masks.sum(axis=1, keepdims=True)
    return np.einsum("ms...,sd->md...", worths, np.where(masks, share[size - 1], -share[size]))
