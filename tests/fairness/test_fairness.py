import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bayeshap as bs
from bayeshap import fairness
from bayeshap.fairness._use import lower_bound


def people(n, seed=0):
    """Columns: the group, its proxy, and two that have nothing to do with it."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    X[:, 0] = rng.random(n) < 0.3
    X[:, 1] += 2 * X[:, 0]
    return X


def blind(x):
    return expit(x[:, 1] - 1 + x[:, 2] * (1 + x[:, 3]))


def biased(x):
    return expit(x[:, 0] + x[:, 1] - 1 + x[:, 2] * (1 + x[:, 3]))


def exact_gap(model, X, first, second, background, **options):
    values = bs.explain(model, X, background, method="exact", **options).values
    return values[first].mean(axis=0) - values[second].mean(axis=0)


def is_near(gap, truth):
    return (np.abs(gap.values - truth) <= 4 * gap.std + 1e-12).all()


@pytest.fixture(scope="module")
def loans():
    X = people(3000)
    frame = pd.DataFrame(
        {
            "sex": np.where(X[:, 0] == 1, "m", "f"),
            "job": pd.Categorical.from_codes(np.digitize(X[:, 1], [0, 1, 2]), list("abcd")),
            "income": X[:, 2],
        }
    )
    y = np.where(np.random.default_rng(1).random(len(X)) < biased(X), "yes", "no")
    encode = make_column_transformer((OneHotEncoder(), ["sex", "job"]), remainder="passthrough")
    model = make_pipeline(encode, LogisticRegression()).fit(frame[:1000], y[:1000])
    return model, frame[1000:], y[1000:]


@pytest.mark.parametrize(("model", "verdict"), [(blind, "not used"), (biased, "used")])
def test_a_planted_proxy_is_exposed(model, verdict):
    X = people(120)
    group = X[:, 0] == 1
    found = fairness.audit(model, X, 0)
    assert found.verdict == verdict
    assert found.gap.values.shape == (4,)
    assert found.gap.values.argmax() == 1
    assert found.proxies == ["x1"]
    assert found.gap.values.sum() == pytest.approx(model(X)[group].mean() - model(X)[~group].mean())
    assert is_near(found.gap, exact_gap(model, X, group, ~group, X))


def test_the_sensitive_feature_need_not_be_an_input():
    X = people(100)
    group, X[:, 0] = pd.Series(X[:, 0] == 1, name="race"), 0
    found = fairness.audit(blind, X, group, budget=10_000)
    assert (found.verdict, found.use_interval) == ("not used", (0, 0))
    assert is_near(found.gap, exact_gap(blind, X, group, ~group, X))
    assert "race is not a model input" in repr(found)


def test_groups_that_are_a_column_are_taken_for_it():
    X = people(100)
    assert fairness.audit(biased, X, np.where(X[:, 0], "b", "a"), budget=5000).verdict == "used"
    frame = pd.DataFrame(X, columns=["g", "age", "c", "d"])
    found = fairness.audit(lambda x: blind(x.to_numpy()), frame, frame.age > 1, budget=5000)
    assert found.verdict == "used"


def test_values_that_cancel_on_average_still_count():
    half = people(50)
    X = np.vstack([half, half * [1, 1, -1, 1]])

    def model(x):
        return x[:, 0] * x[:, 2]

    values = bs.explain(model, X, X, method="exact").values[:, 0]
    found = fairness.audit(model, X, 0, budget=20_000)
    assert values.mean() == pytest.approx(0, abs=1e-12)
    assert found.verdict == "used"
    assert found.use_interval[1] >= np.abs(values).mean()


def test_use_of_an_additive_model_is_the_mean_absolute_value():
    X = people(200)
    found = fairness.audit(lambda x: x @ [0.5, 1, 1, 0], X, 0, budget=30_000, alpha=0.001)
    low, high = found.use_interval
    assert low < 0.5 * np.abs(X[:, 0] - X[:, 0].mean()).mean() < high < 1.5 * low


def test_few_zeros_decide_nothing_and_a_small_use_is_tolerated():
    X = people(100)
    assert fairness.audit(blind, X, 0, budget=600).verdict == "undecided"
    slight = fairness.audit(lambda x: blind(x) + 1e-4 * x[:, 0], X, 0)
    assert (slight.verdict, slight.use > 0) == ("not used", True)


@pytest.mark.parametrize("rate", [0.01, 0.5, 0.99])
def test_the_bound_holds_for_rare_events(rate):
    samples = np.random.default_rng(0).random((100, 100)) < rate
    wrong = sum(lower_bound(sample * 1.0, 0.1) > rate for sample in samples)
    assert wrong <= 10


def test_equal_opportunity_with_weights_groups_and_a_background():
    X, background = people(80), people(30, seed=1)
    y, group = X[:, 2] > -0.3, X[:, 0] == 1
    options = {"groups": {"rest": [2, 3]}, "background_weights": np.arange(1, 31) ** 2}
    found = fairness.audit(biased, X, 0, y, background=background, budget=20_000, **options)
    assert is_near(found.gap, exact_gap(biased, X, group & y, ~group & y, background, **options))
    assert "equal opportunity" in repr(found)


def test_two_of_three_groups():
    X = people(90)
    X[::3, 0] = 2
    with pytest.raises(ValueError, match=r"3 values.*compare=\(1, 0\)"):
        fairness.audit(biased, X, 0)
    found = fairness.audit(biased, X, 0, compare=(0, 2), budget=10_000)
    assert is_near(found.gap, exact_gap(biased, X, X[:, 0] == 0, X[:, 0] == 2, X))


def test_gap_intervals_hold_the_exact_values():
    X = people(100)
    truth = exact_gap(biased, X, X[:, 0] == 1, X[:, 0] == 0, X)
    runs = (fairness.audit(biased, X, 0, budget=3000, seed=seed).gap for seed in range(40))
    held = [(low <= truth) & (truth <= high) for low, high in (run.interval() for run in runs)]
    assert np.mean(held) >= 0.895  # 160 intervals: three standard errors below 95%


@pytest.mark.slow
def test_population_intervals_and_proxies_allow_for_the_sample_of_people():
    # The groups are arbitrary, so in the population no feature has any part of a gap.
    options = {"background": people(30), "budget": 12_000}
    audits = [
        fairness.audit(blind, X, np.arange(len(X)) % 3 == 0, population=True, **options)
        for X in (people(150, seed) for seed in range(60))
    ]
    low, high = np.array([found.gap.interval() for found in audits]).swapaxes(0, 1)[..., 1:]
    assert 0.90 <= ((low < 0) & (high > 0)).mean() <= 0.995  # 180: three standard errors
    assert sum(bool(found.proxies) for found in audits) <= 7  # P(more) = 0.01 at a rate of 5%
    assert "for the population behind these people" in repr(audits[0])
    rows = fairness.audit(blind, people(150), np.arange(150) % 3 == 0, **options)
    assert (rows.gap.std[1:] < audits[0].gap.std[1:]).all()
    assert (rows.proxies, "these people alone" in repr(rows)) == (audits[0].proxies, True)


def test_a_population_audit_stops_by_itself_and_its_gap_saves(tmp_path):
    gap = fairness.audit(biased, people(100), 0, population=True).gap
    gap.save(tmp_path / "gap")
    finer = bs.load(tmp_path / "gap").refine(biased, budget=2 * gap.n_evaluations)
    assert gap.stop_reason == "met"
    assert finer.std == pytest.approx(gap.std, rel=0.2)
    assert finer.diagnose().sources["data rows"] > 0.9


def test_an_ensemble_is_audited_within_the_budget():
    sizes = []
    models = [lambda x, c=c: sizes.append(len(x)) or c * biased(x) for c in (0.8, 1, 1.2)]
    found = fairness.audit(bs.Ensemble(models), people(100), 0, budget=20_000)
    assert (found.verdict, found.gap.members.shape) == ("used", (3, 4))
    assert sum(sizes) == found.n_evaluations <= 20_000


def test_the_budget_holds_and_batches_change_nothing():
    X, sizes = people(60), []

    def model(x):
        sizes.append(len(x))
        return biased(x)

    with pytest.raises(ValueError, match="least that works is budget=448"):
        fairness.audit(model, X, 0, budget=447)
    assert not sizes
    assert fairness.audit(biased, X, 0, budget=448).n_evaluations <= 448
    found = fairness.audit(model, X, 0, budget=3000, batch_size=77)
    assert sum(sizes) == found.n_evaluations <= 3000
    assert max(sizes) == 77
    again = fairness.audit(biased, X, 0, budget=3000)
    np.testing.assert_array_equal(found.gap.values, again.gap.values)
    assert found.use == again.use


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, sparse.csr_matrix])
def test_other_tables(kind):
    X = people(60)

    def model(x):
        return biased(x.toarray() if sparse.issparse(x) else x.to_numpy())

    found = fairness.audit(model, kind(X), X[:, 0], budget=3000)
    np.testing.assert_allclose(
        found.gap.values, fairness.audit(biased, X, 0, budget=3000).gap.values
    )
    assert found.verdict == "used"
    fair = fairness.repair(model, kind(X), 0, correction=1)
    np.testing.assert_allclose(fair(kind(X)), fairness.repair(biased, X, 0, correction=1)(X))


def test_one_feature_and_a_constant_model():
    X = people(40)
    assert fairness.audit(lambda x: x[:, 0], X[:, :1], 0).gap.values == pytest.approx([1])
    constant = fairness.audit(lambda x: 0 * x[:, 0], X, 0)
    assert constant.verdict == "not used"
    assert not constant.gap.values.any()


def test_summary_and_plot_of_a_pipeline(loans):
    model, X, y = loans
    found = fairness.audit(model, X, "sex", y, budget=20_000)
    assert found.gap.output_names == ["yes"]
    assert found.summary().index[0] in ("job", "sex")
    assert "sex=m minus sex=f" in " ".join(repr(found).split())
    ax = found.plot()
    assert ax.get_title(loc="left").startswith("sex: used")
    plt.close(ax.figure)
    chances = model.predict_proba(X)[:, 0]
    other = fairness.audit(model, X, "sex", y, output="no", budget=20_000).gap
    men, women = (chances[(X.sex == sex) & (y == "no")].mean() for sex in "mf")
    assert other.predictions == pytest.approx(men - women)


@pytest.mark.parametrize("correction", [0, 1])
def test_the_repaired_value_is_exactly_zero(correction):
    X = people(200)
    fair = fairness.repair(biased, X, 0, correction=correction)
    flipped = np.column_stack([1 - X[:, 0], X[:, 1:]])
    np.testing.assert_array_equal(fair(X), fair(flipped))
    assert not bs.explain(fair, X[:3], X[:20], method="exact").values[:, 0].any()


def test_the_correction_shrinks_the_gap_on_new_rows():
    X, fresh = people(8000), people(40_000, seed=1)
    y = np.random.default_rng(2).random(len(X)) < biased(X)

    def gap(model):
        scores = model(fresh)
        return scores[fresh[:, 0] == 1].mean() - scores[fresh[:, 0] == 0].mean()

    repairs = [fairness.repair(biased, X, 0, y, correction=share) for share in (0, 0.5, 1)]
    plain, half, full = map(gap, repairs)
    error = 0.3 * np.sqrt(1 / 1200 + 1 / 2800)  # of a gap on 4,000 rows
    assert gap(biased) > plain > 0.25
    assert (half, full) == pytest.approx((plain / 2, 0), abs=4 * error)
    for fair in repairs:
        assert fair.gap_before == pytest.approx(gap(biased), abs=4 * error)
        assert fair.gap_after == pytest.approx(gap(fair), abs=4 * error)
        lost = ((biased(X) > 0.5) == y).mean() - ((fair(X) > 0.5) == y).mean()
        assert fair.accuracy_lost == pytest.approx(lost, abs=4 * 0.5 / np.sqrt(8000))
    assert repairs[2].accuracy_lost > repairs[0].accuracy_lost


def test_a_repaired_classifier_works_as_an_estimator(loans):
    model, X, y = loans
    fair = fairness.repair(model, X, "sex", y, correction=1, equal_opportunity=True)
    fair = pickle.loads(pickle.dumps(fair))
    np.testing.assert_allclose(fair.predict_proba(X).sum(axis=1), 1)
    np.testing.assert_array_equal(fair(X[:5]), fair(X[:5].assign(sex="unknown")))
    assert fair.classes_.tolist() == sorted(set(fair.predict(X))) == ["no", "yes"]
    assert get_scorer("roc_auc")(fair, X, y) > 0.6
    assert abs(fair.gap_after) < fair.gap_before / 2
    assert fair.summary().loc["accuracy lost", "value"] == pytest.approx(fair.accuracy_lost)
    assert fairness.audit(fair, X[:200], "sex", tolerance=0.1, budget=8000).verdict == "not used"


def test_a_repaired_regressor_without_the_group_as_an_input():
    X = people(2000)
    group, X, y = X[:, 0], X[:, 1:], X[:, 1:] @ [1, 1, 0]
    model = LinearRegression().fit(X, y)
    with pytest.warns(UserWarning, match="changes nothing"):
        np.testing.assert_allclose(fairness.repair(model, X, group)(X), y)
    fair = fairness.repair(model, X, group, y, correction=1)
    assert not hasattr(fair, "predict_proba")
    assert abs(fair.gap_after) < 0.3 < 1.7 < fair.gap_before
    lost = ((fair.predict(X) - y) ** 2).mean() / y.var()
    assert fair.accuracy_lost == pytest.approx(lost, rel=0.2)


def test_one_of_three_classes_is_corrected():
    X = people(1000)
    y = np.digitize(X[:, 1] + X[:, 2], [0, 1.5])
    model = LogisticRegression(C=0.02).fit(X, y)
    with pytest.raises(ValueError, match="Pass output="):
        fairness.repair(model, X, 0, y)
    fair = fairness.repair(model, X, 0, y, correction=1, output=2)
    np.testing.assert_allclose(fair(X).sum(axis=1), 1)
    assert abs(fair.gap_after) < fair.gap_before / 3


def test_hard_decisions_cannot_be_corrected():
    with pytest.warns(UserWarning, match="threshold afterwards"):
        fairness.repair(lambda x: x[:, 1] > 1, people(200), 0, correction=1)


@pytest.mark.parametrize("tool", [fairness.audit, fairness.repair])
@pytest.mark.parametrize(
    ("sensitive", "options", "message"),
    [
        ("race", {}, "Unknown sensitive column"),
        (1, {}, "40 values"),
        ([0, 1], {}, "one value for each row"),
        ([1] * 40, {}, "only the value"),
        ([None] + [0, 1, 1] * 13, {}, "missing in 1 rows"),
        ([1] + [0] * 39, {}, "needs at least 2"),
        (0, {"compare": (0, 5)}, "No row has"),
        (0, {"compare": "ab"}, "two different values"),
        (0, {"y": ["a", "b"] * 20}, "model's classes are 0, 1"),
        (pd.Series([0, 1] * 20)[::-1], {}, "another order"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*changes nothing")
def test_refusals(tool, sensitive, options, message):
    with pytest.raises(ValueError, match=message):
        tool(lambda x: biased(x.to_numpy()), pd.DataFrame(people(40)), sensitive, **options)
