"""Means over rows: for a population, by cohort, and compared between results."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import bayeshap as bs


def identity(rows, slopes=1.0):
    """An exact result whose values are the rows themselves, times the slopes."""
    d = np.shape(rows)[1]
    model = LinearRegression().fit(np.eye(d), np.zeros(d))
    model.coef_ = slopes * np.ones(d)
    zero = rows[:1] * 0
    return bs.explain(model, rows, zero)


def skewed(seed, n, d=5):
    return np.random.default_rng(seed).lognormal(size=(n, d))


def network(x):
    return np.tanh(np.asarray(x).sum(axis=1) / 3)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_population_intervals_hold_a_skewed_mean():
    result = identity(skewed(0, 8000, 20))
    table = result.importance(population=True, by=np.arange(8000) // 100)
    held = (table["lower"] < np.exp(0.5)) & (np.exp(0.5) < table["upper"])
    assert 0.933 < held.mean() < 0.98  # 1,600 intervals: three standard errors below 95%
    assert "for the rows' population" in table.heading
    assert "for these 8,000 rows" in result.importance().heading


def test_cohorts_come_from_a_column_or_from_labels():
    frame = pd.DataFrame({"size": [1.0, 3, 5, 9], "kind": ["a", "b", "a", None]}, [7, 5, 3, 1])
    result = bs.explain(lambda x: x["size"], frame, frame.assign(size=0.0)[:1])
    for by in ("kind", frame["kind"][::-1], ["a", "b", "a", None]):
        sizes = result.importance(by=by).xs("size", level="feature")
        assert sizes["importance"].to_dict() == {"a": 3, "b": 3, "missing": 9}
        assert sizes["rows"].tolist() == [2, 1, 1]
    assert result.importance(population=True, by="kind").loc[("b", "size"), "upper"] == np.inf
    legend = result.plot.bar(by="kind").get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["a (2)", "b (1)", "missing (1)"]
    with pytest.raises(ValueError, match="not a column"):
        result.importance(by="colour")
    with pytest.raises(ValueError, match="the result has 4 rows"):
        result.importance(by=[1, 2])
    with pytest.raises(ValueError, match="several rows"):
        result[0].importance(population=True)


def test_global_ranks_are_certain_for_these_rows_and_not_for_their_population():
    rows = np.tile([[1.0, 3, 9], [3, 1, 9]], (20, 1)) + [0.01, 0, 0]  # noqa: RUF005
    own = identity(rows).rank_probabilities(of="importance")
    wider = identity(rows).rank_probabilities(of="importance", population=True)
    np.testing.assert_array_equal(own.loc[["x2", "x0", "x1"]], np.eye(3))
    assert wider.loc["x0"].tolist() == pytest.approx([0, 0.5, 0.5], abs=0.05)


def test_an_ensembles_importance_has_the_spread_of_its_members_own():
    slopes = np.random.default_rng(0).normal(1, 0.2, size=10)
    models = bs.Ensemble(lambda x, c=c: c * x[:, 0] for c in slopes)
    table = bs.explain(models, np.resize([1.0, -1.0], (30, 1)), [[0.0]]).importance()
    half = 2.262 * slopes.std(ddof=1) * np.sqrt(1.1)
    assert table.to_numpy()[0] == pytest.approx(slopes.mean() + np.array([0, -half, half]), 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("size", [20, 100])
def test_two_samples_of_one_population_seldom_differ(size):
    result, alarms = identity(skewed(1, 30_000)), 0
    for start in range(0, 30_000, 200):
        a, b = result[start : start + size], result[start + size : start + 200]
        alarms += bs.compare(a, b, level=0.8)["differs"].any()
    assert alarms <= 42  # of 150: 2.5 standard errors above 20%


def test_a_shift_is_found_and_pairing_finds_a_smaller_one():
    rows, slopes = np.random.default_rng(2).normal(size=(200, 4)), np.array([1, 1.05, 1, 2])
    a, b = identity(rows), identity(rows[::-1], slopes)
    paired, apart = bs.compare(a, b), bs.compare(a[:100], b[:100])
    assert list(paired) == ["a", "b", "difference", "lower", "upper", "differs"]
    assert paired.index[paired["differs"]].tolist() == ["x3", "x1"]
    assert apart.index[apart["differs"]].tolist() == ["x3"]
    assert paired.loc["x3", "difference"] == pytest.approx(np.abs(rows[:, 3]).mean())
    assert not bs.compare(a, b, of="value")["differs"].any()
    assert "2 of 4" in pickle.loads(pickle.dumps(paired)).plot().get_title(loc="left")


def test_a_rougher_estimate_of_the_same_values_does_not_differ():
    X = np.random.default_rng(3).normal(size=(140, 8)) * np.r_[np.ones(6), 0.01, 0.01]
    rough, fine = (bs.explain(network, X[:40], X[40:], budget=n) for n in (230, 1500))
    assert not bs.compare(rough, fine)["differs"].any()
    assert not bs.compare(rough[0], fine[0], of="value")["differs"].any()


def test_one_ensembles_spread_cancels_between_periods_and_two_ensembles_does_not():
    rows, rng = np.ones((20, 1)), np.random.default_rng(4)
    one, other = (
        bs.Ensemble(lambda x, c=c: c * x[:, 0] + c for c in rng.normal(mean, 0.1, size=10))
        for mean in (1, 1.1)
    )
    before = bs.explain(one, rows, [[0.0]])
    assert bs.compare(before, bs.explain(one, 1.1 * rows, [[0.0]]))["differs"].all()
    assert not bs.compare(before, bs.explain(other, rows, [[0.0]]))["differs"].any()


def test_results_of_different_things_are_refused():
    a = identity(skewed(0, 5, 2))
    with pytest.raises(ValueError, match="different features: 'x2'"):
        bs.compare(a, identity(skewed(0, 5, 3)))
    with pytest.raises(ValueError, match="one row can't speak"):
        bs.compare(a, a[0])
    with pytest.raises(ValueError, match="link='log'"):
        bs.concat([a, bs.explain(lambda x: 1 + x[:, 0], [[1, 1]], [[0, 0]], link="log")])
    with pytest.raises(ValueError, match="no rows to join"):
        bs.concat([bs.explain_game(lambda s: s[:, 0], 2)])


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_joined_folds_keep_their_rows_and_serve_as_one_result(kind, tmp_path):
    X = np.random.default_rng(5).normal(size=(60, 7))
    folds = [
        bs.explain(network, kind(X[:2]), kind(X[5:]), budget=600),
        bs.explain(lambda x: -network(x), kind(X[2:5]), kind(X[30:]), budget=600),
    ]
    joined = bs.concat(folds)
    joined.save(tmp_path / "whole")
    joined[[4, 0]].save(tmp_path / "part", evidence=False)
    for name in ("values", "std", "base_values", "n_evaluations", "data"):
        whole = np.concatenate([getattr(fold, name) for fold in folds])
        np.testing.assert_array_equal(getattr(bs.load(tmp_path / "whole"), name), whole)
        np.testing.assert_array_equal(getattr(bs.load(tmp_path / "part"), name), whole[[4, 0]])
    assert type(joined.data) is type(folds[0].data)
    assert joined.top(2)["p_top"].tolist()[4:] == folds[1].top(2)["p_top"].tolist()
    assert joined.diagnose().trustworthy
    with pytest.raises(ValueError, match="joined by concat"):
        joined.refine(network)


def test_other_features_never_squeeze_the_named_ones():
    result = identity(np.linspace(1, 1.3, 120).reshape(2, 60))
    for plot in (result[0].plot.forest, result[0].plot.bar, result.plot.beeswarm):
        ax = plot(max_features=5)
        assert ax.get_xlim()[1] < 2
        assert "off the scale" in ax.get_title(loc="left")
    assert np.ptp(result[0].plot.waterfall(max_features=5).get_xlim()) < 8


def test_joined_chunks_of_an_ensemble_are_its_whole_result():
    models = bs.Ensemble(lambda x, c=c: c * x.sum(axis=1) for c in (1, 2, 4))
    rows, zero = skewed(6, 4, 2), np.zeros((1, 2))
    joined = bs.concat([bs.explain(models, chunk, zero) for chunk in np.split(rows, 2)])
    whole = bs.explain(models, rows, zero)
    np.testing.assert_allclose(joined.draws(5), whole.draws(5))
    np.testing.assert_allclose(joined.importance(), whole.importance())
    with pytest.raises(ValueError, match="mean different things"):
        bs.concat([whole, bs.explain(models[0], rows, zero)])


@pytest.fixture(scope="module")
def graded():
    """Explains six rows of a classifier of "bad" and "good", or of another model."""
    rows = np.random.default_rng(0).normal(size=(30, 2))
    fitted = LogisticRegression().fit(rows, np.where(rows.sum(axis=1) > 0, "bad", "good"))

    def explain(model=lambda fitted: fitted, **options):
        return bs.explain(model(fitted), rows[:6], rows[6:], **options)

    return explain


def as_function(fitted):
    return lambda rows: fitted.predict_proba(rows)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({"output": "bad"}, {"output": "good"}, "output 'bad'.*output 'good'"),
        ({"output": "bad"}, {"output": 1, "model": as_function}, "output"),
        ({"output": ["bad", "good"]}, {"output": ["good", "bad"]}, "outputs"),
        ({"output": "bad"}, {"target": ["bad", "good"] * 3}, "own target"),
        ({"link": "margin"}, {"link": "margin", "output": "bad"}, "output"),
        ({"output": "good", "link": "logit"}, {"output": "good", "link": "log"}, "link"),
        ({"output": "good"}, {"model": lambda fitted: fitted.decision_function}, "scale"),
        ({"output": "good"}, {"output": "good", "removal": "gaussian", "budget": 300}, "gaussian"),
    ],
)
def test_other_outputs_scales_and_games_are_not_joined_or_compared(graded, first, second, cause):
    a, b = graded(**first), graded(**second)
    for refused in (lambda: bs.concat([a, a, b]), lambda: bs.compare(a, b)):
        with pytest.raises(ValueError, match=cause):
            refused()


def test_a_function_and_an_estimator_may_name_one_output_differently(graded):
    same = [graded(output="good"), graded(output=1, model=as_function)]
    assert len(bs.concat(same)) == 12
    assert not bs.compare(*same)["differs"].any()


def test_joined_rows_keep_their_targets_and_paired_rows_need_the_same(graded, tmp_path):
    targets = ["bad", "good"] * 3
    mixed, good = graded(target=targets), graded(target="good")
    bs.concat([mixed, good]).save(tmp_path / "joined")
    joined = bs.load(tmp_path / "joined")
    assert joined.settings["target"] == [*targets, *["good"] * 6]
    assert joined[[7, 0]].to_frame(wide=True)["output"].tolist() == ["good", "bad"]
    assert joined[6:].output_names == ["good"]
    assert not bs.compare(mixed, mixed[::-1])["differs"].any()
    with pytest.raises(ValueError, match="same target="):
        bs.compare(mixed, graded(target=targets[::-1]))
