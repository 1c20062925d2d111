"""Parts of a result, and tables and plots that read as people expect."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayeshap as bs
from bayeshap._plots import words

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60, 5)), [f"id{i}" for i in range(60)], list("abcde"))
WEIGHTS = RNG.normal(size=(5, 12))


def model(rows, scale=1.0):
    return pd.DataFrame(np.tanh(scale * rows.to_numpy() @ WEIGHTS[:, :3]), columns=list("xyz"))


@pytest.fixture(scope="module", params=["sampled", "ensemble", "joined"])
def result(request):
    if request.param == "ensemble":
        members = bs.Ensemble([lambda rows, s=s: model(rows, s) for s in (0.8, 1, 1.1, 1.3)])
        return bs.explain(members, X[:3], X[:4])
    sampled = bs.explain(model, X[:3], X, budget=500)
    return sampled if request.param == "sampled" else bs.concat([sampled[:1], sampled[1:]])


@pytest.fixture(autouse=True)
def _close():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    ("key", "positions"),
    [
        (np.s_[:, "b"], np.s_[:, 1]),
        (np.s_[:, :, "z"], np.s_[:, :, 2]),
        (np.s_[..., ["z", "x"]], np.s_[..., [2, 0]]),
        (np.s_[1:, ["d", "a"]], np.s_[1:, [3, 0]]),
        (np.s_[2, "c", -1], np.s_[2, 2, -1]),
        (np.s_[0, 1:3], np.s_[0, 1:3]),
    ],
)
def test_a_part_has_the_wholes_numbers(result, key, positions, tmp_path):
    part = result[key]
    part.save(tmp_path / "part")
    for each in (part, bs.load(tmp_path / "part"), pickle.loads(pickle.dumps(part))):
        np.testing.assert_array_equal(each.values, result.values[positions])
        np.testing.assert_array_equal(each.std, result.std[positions])
        np.testing.assert_array_equal(each.interval(0.8)[0], result.interval(0.8)[0][positions])
        assert each.draws(3).shape == (3, *np.shape(part.values))
        assert len(each.summary()) == np.size(part.values)
    assert part.diagnose().verdict
    assert len(part.top()) >= 1


def test_parts_of_parts_and_labels_agree(result):
    expected = result.values[1, 3, 2]
    assert result.sel(row="id1", feature="d", output="z").values == expected
    assert result[:, ["d", "a"]][..., "z"][1]["d"].values == expected
    assert result[:, "d"][:, "z"].values[1] == expected
    assert result.sel(row=slice("id1", "id2"), feature=slice("b", "d")).values.shape == (2, 3, 3)
    assert result[:, :, "y"].output_names == ["y"]
    np.testing.assert_array_equal(result[:, :, "y"].predictions, result.predictions[:, 1])
    pd.testing.assert_series_equal(result[:, "d"].data, X["d"][:3])


def test_a_features_draws_keep_their_spread(result):
    np.testing.assert_array_equal(result[:, "b"].draws(5), result.draws(5)[:, :, 1])


def test_a_waterfall_of_some_features_still_reaches_the_prediction(result):
    ax = result[1, ["a", "c"], "y"].plot.waterfall()
    assert ax.get_yticklabels()[-1].get_text() == "3 other features"
    total = sum(bar.get_width() for bar in ax.containers[0])
    assert total == pytest.approx(result.values[1, :, 1].sum())
    assert "row id1" in ax.get_title("left")
    assert result[:, "c", "y"].plot.scatter(color="a").get_xlabel() == "c"


def test_an_outputs_interactions_are_kept():
    pairs = bs.explain(model, X[:2], X[:3], order=2)
    np.testing.assert_allclose(
        pairs[..., "y"].interactions.values, pairs.interactions.values[..., 1]
    )
    assert not hasattr(pairs[:, "a"], "interactions")


def test_mistakes_name_their_remedy(result):
    with pytest.raises(KeyError, match="id0"):
        result.sel(row=0)
    with pytest.raises(KeyError, match="Unknown feature 'A'"):
        result.sel(feature="A")
    with pytest.raises(IndexError, match=r"sel\(row"):
        result["id1"]
    with pytest.raises(IndexError, match="twice"):
        result[:, ["a", "a"]]
    with pytest.raises(ValueError, match="select afterwards"):
        result[:, :, "x"].refine(model)


def test_a_row_of_an_array_keeps_its_position(tmp_path):
    bs.explain(lambda x: x.sum(axis=1), X.to_numpy()[:3], X.to_numpy()[:2])[-1].save(tmp_path / "r")
    assert "Shapley values of row 2 with" in str(bs.load(tmp_path / "r").summary())


@pytest.mark.parametrize(("count", "colours"), [(3, 3), (12, 10)])
def test_many_outputs_share_one_plot(count, colours):
    rows = X.to_numpy()
    many = bs.explain(lambda x: x @ WEIGHTS[:, :count], rows[:4], rows[:2])
    ax, sizes = many.plot.bar(), abs(many.values).mean(axis=0)
    assert len(ax.get_legend().get_texts()) == colours
    assert sum(b.get_width() for bars in ax.containers for b in bars) == pytest.approx(sizes.sum())
    np.testing.assert_allclose(many.plot.outputs(features=[2]).lines[0].get_ydata(), sizes[2])
    line = many[1].plot.outputs(features="x2").lines[0]
    np.testing.assert_allclose(line.get_ydata(), many.values[1, 2])


def test_a_harmful_feature_is_not_the_top_one_unless_said_to_be():
    rows = X.to_numpy()[:, :2]
    found = bs.explain_global(lambda x: x @ [1, 3], rows, rows[:, 0], rows[:10])
    assert found.top(1).index.tolist() == ["x0"]
    assert found.sel(feature=["x1", "x0"]).top(1).index.tolist() == ["x0"]
    assert "raises the loss: 'x1'" in str(found.top(1, by="magnitude"))


def test_an_exact_zero_has_no_sign():
    found = bs.explain_game(lambda s: s @ [1, 0, -1], 3)
    assert found.probability_positive().tolist() == [1, 0.5, 0]
    assert str(found.summary()).splitlines()[5].endswith("zero")
    assert str(found.top(1)).startswith("The largest Shapley value,")
    assert "Not all of these raise the output" in str(found.top(2, by="positive"))


@pytest.mark.parametrize(
    ("value", "scale", "text"),
    [
        (-5e-6, 3e-4, "-0.000005"),
        (2.345e-4, 3e-4, "0.000235"),
        (1e-9, 3e-4, "≈0"),
        (0, 3e-4, "0"),
        (2.345e-8, 3e-8, "2.35e-8"),
        (-5e-10, 3e-8, "-0.05e-8"),
    ],
)
def test_numbers_of_one_scale_share_their_notation(value, scale, text):
    assert words.number(value * (1 + 1e-9), scale) == text.replace("-", words.MINUS)


def test_rounding_gives_no_sign_to_a_zero_of_an_ensemble_or_of_a_lone_feature():
    members = [lambda x, k=k: k * np.tanh(x["a"] * x["b"]) + x["c"] for k in (1, 1.1, 1.3)]
    for each in (members[0], bs.Ensemble(members)):
        found = bs.explain(each, X[:6], X[6:9])
        assert (found.probability_positive()["d"] == 0.5).all()
        assert (found[:, "d"].summary()["p_positive"] == 0.5).all()
        assert found[:, "d"].reasons().empty


def test_rounding_gives_no_sign_to_the_pairs_of_an_additive_model():
    found = bs.explain(lambda x: np.sin(x).sum(axis=1), X[:3], X[6:9], order=2)
    assert (found.interactions.summary()["p_positive"] == 0.5).all()


def test_a_report_of_some_features_lists_the_reasons_of_its_own_output(tmp_path):
    def outputs(rows):
        return np.column_stack([rows["b"], 1e15 * rows["a"]])

    part = bs.explain(outputs, X[:2] * 0 + 1, X[:1] * 0)[:, ["b", "c"]]
    part.report(tmp_path / "page.html", text={"b": "The one reason"})
    assert "The one reason" in (tmp_path / "page.html").read_text(encoding="utf-8")
