"""Plots follow a column's own order and type."""

import datetime as dt

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayeshap as bs

N = 30
RANK = np.random.default_rng(0).permutation(N)
GRADES = ["poor", "fair", "good"]


@pytest.fixture(autouse=True)
def _closed():
    yield
    plt.close("all")


def explained(column, library=pd):
    """A result whose value for "own" rises with RANK, as the column's cells do."""
    X = library.DataFrame({"own": column, "other": np.arange(N) % 2.0})
    cells = list(map(str, X["own"]))
    ranks = dict(zip(cells, RANK, strict=True))
    return bs.explain(lambda x: [ranks[str(c)] for c in x["own"]] + np.array(x["other"]), X, X[:2])


def ticks(ax):
    ax.figure.draw_without_rendering()
    return [label.get_text() for label in ax.get_xticklabels()]


COLUMNS = {
    "ordered": pd.Categorical.from_codes(RANK // 10, GRADES, ordered=True),
    "listed": pd.Categorical.from_codes(RANK // 10, GRADES),
    "falling numbers": pd.Categorical.from_codes(RANK // 10, [3, 2, 1], ordered=True),
    "many ordered": pd.Categorical.from_codes(RANK, [f"g{N - i}" for i in range(N)], ordered=True),
    "bins": pd.cut(RANK * 5, [-1, 5, 20, 100, 150]),
    "numbered names": [f"site {i // 2}" for i in RANK],
    "durations": pd.to_timedelta(RANK * 7, "h"),
    "zoned dates": pd.Timestamp("2021-03-01", tz="Asia/Tokyo") + pd.to_timedelta(RANK * 9, "D"),
    "months": pd.period_range("2020-01", periods=N, freq="M")[RANK],
    "times": [dt.time(i // 2, 30 * (i % 2)) for i in RANK],
    "infinities": np.r_[-np.inf, np.arange(N - 2), np.inf][RANK],
    "enum": pl.Series(np.array(GRADES)[RANK // 10], dtype=pl.Enum(GRADES)),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_rising_effect_rises(kind):
    result = explained(COLUMNS[kind], pl if kind == "enum" else pd)
    ax = result.plot.scatter("own")
    x, y = np.asarray(ax.collections[-1].get_offsets()).T
    assert len(x) == N
    assert (np.diff(y[np.argsort(x)]) > -1e-9).all()
    assert "missing" not in ticks(ax)
    if kind not in ("listed", "numbered names"):  # which have no low and high
        dots = result.plot.beeswarm().collections[-1]
        order = np.argsort(dots.get_offsets()[::2, 0])
        assert (np.diff(dots.get_array()[::2][order]) >= 0).all()
        assert np.ptp(dots.get_array()[::2]) == 1


@pytest.mark.slow
def test_ticks_and_keys_read_in_the_columns_own_terms():
    assert {"\N{MINUS SIGN}∞", "+∞"} < set(ticks(explained(COLUMNS["infinities"]).plot.scatter()))
    assert explained(COLUMNS["durations"]).plot.scatter("own").get_xlabel() == "own (days)"
    for kind, expected in (("zoned dates", "Jul"), ("ordered", "fair")):
        ax = explained(COLUMNS[kind]).plot.scatter("other", color="own")
        ax.figure.draw_without_rendering()
        assert expected in [label.get_text() for label in ax.child_axes[0].get_yticklabels()]


def test_dates_keep_their_year_beside_a_missing_slot():
    days = pd.Series(pd.Timestamp("2021-03-01") + pd.to_timedelta(RANK, "D")).mask(RANK == 0)
    found = ticks(explained(days).plot.scatter("own"))
    assert found[-1] == "missing"
    assert found[0].startswith("2021-03")


def test_a_plot_of_a_sample_says_so_and_keeps_the_extremes():
    from sklearn.linear_model import LinearRegression

    X = np.random.default_rng(0).normal(size=(5000, 2))
    result = bs.explain(LinearRegression().fit(X, X @ [2, 1]), X, X[:10])
    for kind in ("beeswarm", "forest"):
        ax = getattr(result.plot, kind)()
        x = ax.collections[-1].get_offsets()[:, 0]
        assert len(x) < 2100
        assert (x.min(), x.max()) == (result.values.min(), result.values.max())
        assert "a sample of" in ax.get_title("left")
        assert "5,000 rows" in ax.get_title("left")
