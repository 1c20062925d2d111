"""The result's arrays, rows and tables."""

import numpy as np
import pandas as pd
import pytest
from plot_cases import table, unfinished
from scipy.stats import t
from truth import least_hits, network

import bayeshap as bs
from bayeshap._core.posterior import Posterior
from bayeshap._stats.row_mean import importance

DATA = np.random.default_rng(0).normal(size=(200, 7))
MODEL = network(7, 0)


@pytest.fixture(scope="module")
def result():
    frame = pd.DataFrame(DATA, columns=list("abcdefg"), index=range(100, 300))

    def model(x):
        return pd.DataFrame({"up": MODEL(x.to_numpy()), "down": -MODEL(x.to_numpy())})

    return bs.explain(model, frame[:4], frame, budget=1500)


def test_shapes(result):
    assert result.values.shape == result.std.shape == (4, 7, 2)
    assert result.base_values.shape == result.predictions.shape == (4, 2)
    assert result.draws(3).shape == (3, 4, 7, 2)
    assert result.output_names == ["up", "down"]
    assert result[0].draws(3).shape == (3, 7, 2)
    assert result[0].stop_reason == "budget"


@pytest.mark.parametrize("rows", [2, -1, slice(1, 3), [3, 0], np.array([1, 0, 0, 1], bool)])
def test_rows_are_picked_as_in_numpy(result, rows):
    np.testing.assert_array_equal(result[rows].values, result.values[rows])
    np.testing.assert_array_equal(result[rows].draws(2), result.draws(2)[:, rows])
    np.testing.assert_array_equal(np.ravel(result[rows].data), DATA[:4][rows].ravel())


@pytest.mark.parametrize("rows", [4, "a", (0, 1, 1, 1), [True], slice(0, 0)])
def test_bad_rows_are_refused(result, rows):
    with pytest.raises(IndexError, match="row"):
        result[rows]


def test_tables_hold_the_arrays(result):
    low = result.interval(0.9)[0]
    line = result.summary(0.9).loc[(102, "down", "c")]
    assert (line["data"], line["value"]) == (DATA[2, 2], result.values[2, 2, 1])
    assert line["lower"] == low[2, 2, 1]
    assert line["p_positive"] == result.probability_positive().loc[102, ("c", "down")]
    np.testing.assert_array_equal(result.to_frame(0.9)["lower"], low.ravel())
    sizes = result.importance().loc["up", "importance"].sort_index()
    np.testing.assert_allclose(sizes, abs(result.values[..., 0]).mean(axis=0))
    assert "background rows not tried" in str(result.summary())


def test_top_follows_the_order_asked_for(result):
    top = result[1].top(2, by="negative").loc["up"]
    assert top.index.tolist() == ["abcdefg"[j] for j in result.values[1, :, 0].argsort()[:2]]
    ranks = result[1].rank_probabilities(by="negative").loc["up"]
    np.testing.assert_allclose(top["p_top"], ranks.loc[top.index, [1, 2]].sum(axis=1))
    np.testing.assert_allclose([ranks.sum(axis=0), ranks.sum(axis=1)], 1)


def test_equal_values_share_their_ranks():
    ranks = bs.explain_game(lambda s: s @ [1, 1, 3], 3).rank_probabilities()
    expected = [[0, 0.5, 0.5], [0, 0.5, 0.5], [1, 0, 0]]
    np.testing.assert_allclose(ranks, expected, atol=4 * 0.5 / 2000**0.5)


def test_html_escapes_the_users_text():
    names = ["<script>alert(1)</script>", "a&b"]
    page = bs.explain_game(lambda s: s @ [1, 2], 2, feature_names=names)._repr_html_()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_draws_have_each_values_own_tails():
    dof, n = np.array([[3.0], [7.0], [200.0]]), 40_000
    drawn = Posterior(np.zeros((3, 1)), 4 * np.eye(3)[None], dof).draws(
        n, np.random.default_rng(0), efficient=False
    )
    beyond = (abs(drawn) > 2 * t.isf(0.025, dof)).mean(axis=0)
    np.testing.assert_allclose(beyond, 0.05, atol=4 * (0.05 * 0.95 / n) ** 0.5)


@pytest.mark.parametrize("size", [0, 0.5, 5])
def test_importance_intervals_allow_for_the_bias_of_absolute_values(size):
    values = size + np.random.default_rng(0).normal(size=(500, 400))
    _, low, high = importance(values, np.ones_like(values), values - 1.96, values + 1.96)
    assert ((low <= size) & (size <= high)).sum() >= least_hits(400, 0.95)


LABELLED = pd.DataFrame({"mass": [1.0, 2.0, 4.0], "prediction": [0, 1, 1]}, ["ann", "bo", "cy"])


def two_outputs(rows):
    return pd.DataFrame({"up": rows["mass"] + rows["prediction"], "down": -2 * rows["mass"]})


def test_a_wide_table_has_a_line_for_each_row_under_its_label():
    result = bs.explain(two_outputs, LABELLED, LABELLED[:1])
    one = result[..., "up"].to_frame(wide=True)
    assert one.to_dict("split") == {
        "index": ["ann", "bo", "cy"],
        "columns": ["mass", "prediction", "base_value", "prediction_"],
        "data": [[0, 0, 1, 1], [1, 1, 1, 3], [3, 1, 1, 5]],
    }
    both = result.to_frame(wide=True)
    assert both["mass[down]"].tolist() == [0, -2, -6]
    assert both["base_value[down]"].tolist() == [-2] * 3
    assert result[1].to_frame(wide=True).index.tolist() == ["bo"]
    targeted = bs.explain(two_outputs, LABELLED, LABELLED[:1], target=["up", "down", "up"])
    assert targeted.to_frame(wide=True)["output"].tolist() == ["up", "down", "up"]
    with pytest.raises(ValueError, match="no intervals"):
        result.to_frame(0.9, wide=True)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([3, 3, 5], [1, 3, 2, 3, 4, 5]),
        (pd.Categorical([3, None, 5]), [1, 3, 2, np.nan, 4, 5]),
        (["a", None, "a"], ["1.0", "a", "2.0", np.nan, "4.0", "a"]),
    ],
)
def test_a_long_tables_cells_have_one_type_and_are_its_own(other, expected):
    rows = LABELLED[["mass"]].assign(other=other)
    result = bs.explain(lambda x: x["mass"], rows, rows[:1])
    frame = result.to_frame()
    np.testing.assert_equal(frame["data"].fillna(np.nan).tolist(), expected)
    assert frame["row"].tolist() == ["ann", "ann", "bo", "bo", "cy", "cy"]
    frame.loc[:, ["value", "lower", "upper"]] = 99.0
    assert result.values.max() == 3


def test_a_row_without_values_has_no_leading_features():
    result = unfinished(table())
    assert result[0].top(2).empty
    assert result.top(2).index.unique("row").size == len(result) - 1
