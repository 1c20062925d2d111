"""An Ensemble goes wherever a model goes, and its intervals are for one more member."""

import pickle
import re
import time
from functools import partial

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from truth import assert_covers, table_shapley

import bayeshap as bs
from bayeshap._run import multilevel

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 9))
SLOPES = 1 + 0.3 * RNG.normal(size=(5, 9))


class Network:
    """Counts its inputs, and raises `error` once it has answered `limit` of them."""

    def __init__(self, slopes, limit=np.inf, error=RuntimeError):
        self.slopes, self.limit, self.error, self.inputs = slopes, limit, error, 0

    def __call__(self, x):
        if self.inputs >= self.limit:
            raise self.error
        self.inputs += len(x)
        return np.tanh(x @ self.slopes / 3)


def networks():
    return bs.Ensemble(map(Network, SLOPES))


def spent(ensemble):
    return sum(member.inputs for member in ensemble)


def additive(slopes):
    """Exact members whose values are these slopes, (members, features)."""
    games = bs.Ensemble(lambda s, own=own: s @ own for own in slopes)
    return bs.explain_game(games, slopes.shape[1], method="exact")


@pytest.fixture(scope="module")
def result():
    return bs.explain(networks(), X[:2], X)


@pytest.mark.parametrize("count", [2, 3, 8, 60])
def test_intervals_hold_one_more_member_as_often_as_they_claim(count):
    # Each output is a trial of its own: 4,000 of them give a standard error of 0.005 at 90%.
    values = np.random.default_rng(count).normal(size=(count + 1, 1, 4000))
    games = bs.Ensemble(lambda s, own=own: s @ own for own in values[1:])
    low, high = bs.explain_game(games, 1).interval(0.9)
    assert ((low < values[0]) & (values[0] < high)).mean() == pytest.approx(0.9, abs=0.018)


def test_members_are_each_models_own_values_and_cost_less_than_that(result):
    alone = [bs.explain(Network(slopes), X[:2], X) for slopes in SLOPES]
    exact = np.array([one.values for one in alone])
    assert result.members.shape == exact.shape
    # The members share their error, so one run's is a single draw.
    runs = [bs.explain(bs.Ensemble(networks()), X[:2], X, seed=seed).members for seed in range(8)]
    assert np.abs(runs - exact).mean() < 0.4 * exact.std(axis=0).mean()
    np.testing.assert_allclose(result.values, result.members.mean(axis=0))
    np.testing.assert_allclose(result.values.sum(axis=1), result.predictions - result.base_values)
    assert result.n_evaluations.sum() < 0.5 * sum(one.n_evaluations.sum() for one in alone)
    assert alone[0].members is None


@pytest.mark.slow
def test_members_that_nearly_agree_share_one_run_and_still_cover():
    shares, cost = [], []
    for seed in range(24):
        rng = np.random.default_rng(seed)
        slopes = rng.normal(size=7) * (1 + 0.03 * rng.normal(size=(14, 7)))
        row, background = rng.normal(size=7), rng.normal(size=(150, 7))
        members, one = bs.Ensemble(map(Network, 3 * slopes[:8])), Network(3 * slopes[0])
        low, high = bs.explain(members, row, background, seed=seed).interval()
        bs.explain(one, row, background, seed=seed)
        exact = np.array([table_shapley(Network(3 * s), row, background) for s in slopes[8:]])
        shares.append(np.mean((low <= exact) & (exact <= high)))
        cost.append([spent(members), one.inputs])
    assert_covers(shares, 0.95)
    assert np.divide(*np.sum(cost, axis=0)) < 3  # a run each would be 8


def test_a_rows_answer_does_not_depend_on_the_others(result):
    np.testing.assert_allclose(bs.explain(networks(), X[1:2], X).members[:, 0], result[1].members)


def test_draws_are_joint_across_rows_and_outputs():
    scales = np.linspace(1, 2, 60)
    models = bs.Ensemble(lambda x, c=c: np.outer(c * x.sum(axis=1), [1, -2]) for c in scales)
    found = bs.explain(models, [[1.0, 2.0], [3.0, 1.0]], [[0.0, 0.0]])
    draws = found.draws(300)
    np.testing.assert_allclose(draws[:, 0, 0, 0] * -6, draws[:, 1, 0, 1])
    totals = draws[:, 0, :, 0].sum(axis=1)
    assert np.abs(totals[:, None] - 3 * scales).min(axis=1).max() < 1e-9
    posterior = found.to_arviz(draws=50).posterior["shapley"].to_numpy()
    np.testing.assert_allclose(posterior[..., 0, 0, 0] * -6, posterior[..., 1, 0, 1])


def test_draws_of_a_few_members_agree_with_the_intervals(result):
    draws, (low, high) = result.draws(20_000), result.interval(0.9)
    assert ((low < draws) & (draws < high)).mean(axis=0) == pytest.approx(0.9, abs=0.025)
    assert (draws > 0).mean(axis=0) == pytest.approx(result.probability_positive().values, abs=0.03)


def test_a_large_skewed_posterior_is_thinned_and_keeps_its_quantiles():
    slopes = np.random.default_rng(1).standard_gamma(2, size=(4000, 4))
    drawn = bs.Ensemble.from_draws(lambda p, s: s @ p["slopes"], {"slopes": slopes})
    found = bs.explain_game(drawn, 4)
    exact = np.quantile(slopes, [0.025, 0.975], axis=0)
    assert len(drawn) == len(found.members) == 200
    assert (np.abs(found.interval() - exact) / (exact[1] - exact[0])).mean() < 0.04
    assert found.values == pytest.approx(slopes.mean(axis=0), abs=0.05)


def test_draws_are_read_from_arviz_and_from_a_sampler():
    from arviz_base import extract, from_dict

    chains = np.arange(24.0).reshape(2, 4, 3)
    tree = from_dict({"posterior": {"b": chains}})
    sampler = type("MCMC", (), {"get_samples": lambda self: {"b": chains.reshape(8, 3)}})()
    for draws in (tree, tree.posterior, extract(tree, keep_dataset=True), sampler):
        drawn = bs.Ensemble.from_draws(lambda p, x: p["b"], draws)
        np.testing.assert_array_equal([member(None) for member in drawn], chains.reshape(8, 3))
    with pytest.raises(ValueError, match="same number of draws"):
        bs.Ensemble.from_draws(lambda p, x: x, {"a": np.ones(5), "b": np.ones(4)})


def test_a_rule_out_of_reach_stops_at_once_and_says_so(result):
    with pytest.warns(UserWarning, match="members differ by too much"):
        found = bs.explain(networks(), X[:2], X, until=bs.Width(relative=0.01))
    assert found.stop_reason.tolist() == ["budget", "budget"]
    assert found.n_evaluations.tolist() == result.n_evaluations.tolist()
    assert np.isinf(found.evaluations_to_go()).all()
    assert "out of reach" in str(found)
    with pytest.warns(UserWarning, match="members differ by too much"):
        exact = additive(SLOPES[:, :3]).refine(networks(), until=bs.Width(relative=0.01))
    assert not exact.diagnose().settled


def test_a_rule_within_reach_is_met_on_the_reported_intervals():
    found = bs.explain(networks(), X[:1], X, until=bs.Width(absolute=1))
    low, high = found.interval()
    assert found.stop_reason == "met"
    assert (high - low).max() <= 1


def test_the_budget_is_for_all_members_together():
    models = networks()
    found = bs.explain(models, X[:1], X, budget=3000)
    assert 2700 < spent(models) == found.n_evaluations[0] <= 3000
    with pytest.raises(ValueError, match="too small for 5 members") as refusal:
        bs.explain(models, X[:1], X, budget=500)
    least = int(str(refusal.value).split("=")[-1].rstrip("."))
    assert bs.explain(models, X[:1], X, budget=least).n_evaluations <= least


def test_a_saved_result_is_the_same_and_can_be_refined(result, tmp_path):
    result.save(tmp_path / "whole")
    result.save(tmp_path / "bare", evidence=False)
    whole, bare = bs.load(tmp_path / "whole"), bs.load(tmp_path / "bare")
    for copy in (whole, bare, pickle.loads(pickle.dumps(result))):
        np.testing.assert_array_equal(copy.members, result.members)
        np.testing.assert_array_equal(copy.draws(8), result.draws(8))
        assert str(copy) == str(result)
        assert copy.diagnose().sources == result.diagnose().sources
    models, budget = networks(), 2 * result.n_evaluations[0]
    finer = whole[0].refine(models, budget=budget)
    assert spent(models) < 0.55 * budget < finer.n_evaluations <= budget
    assert finer.diagnose().sources["models"] > result[0].diagnose().sources["models"]
    assert whole.refit(bs.Conjugate()).members == pytest.approx(result.members, abs=0.02)
    with pytest.raises(ValueError, match="not the model"):
        whole.refine(bs.Ensemble(map(Network, SLOPES[::-1])), budget=10**5)
    with pytest.raises(ValueError, match="same Ensemble"):
        whole.refine(models[0], budget=10**5)


@pytest.mark.parametrize(("member", "limit"), [(3, 0), (3, 200), (0, 1000)])
def test_a_members_error_loses_nothing(result, tmp_path, member, limit):
    models = networks()
    models[member].limit = limit
    with pytest.raises(RuntimeError, match=f"member {member}") as failure:
        bs.explain(models, X[:2], X, checkpoint=tmp_path / "file")
    first, models = spent(models), networks()
    resumed = bs.explain(models, X[:2], X, checkpoint=tmp_path / "file")
    np.testing.assert_allclose(resumed.members, result.members)
    assert first + spent(models) < 1.05 * result.n_evaluations.sum()
    np.testing.assert_allclose(failure.value.partial_result.refine(models).members, result.members)
    with pytest.raises(ValueError, match="another model"):
        bs.explain(bs.Ensemble(map(Network, -SLOPES)), X[:2], X, checkpoint=tmp_path / "file")


def test_an_explainer_and_workers_give_the_same_answer(result):
    models = networks()
    explainer = bs.Explainer(models, X)
    explainer.explain(X[2:3])
    before = spent(models)
    with joblib.parallel_config(backend="threading"):
        again = explainer.explain(X[:2], n_jobs=2)
    np.testing.assert_allclose(again.members, result.members)
    assert spent(models) - before < again.n_evaluations.sum() - 9 * len(X)


def test_losses_texts_and_images_take_an_ensemble():
    x, y = X[:30, :3], X[:30, 0]
    models = [Network(slopes[:3]) for slopes in SLOPES[:3]]
    counts = [lambda texts, w=w: [w * text.count("good") for text in texts] for w in (1, 2)]
    sums = [lambda images, w=w: w * images.sum(axis=(1, 2)) for w in (1, 2)]
    image, halves = np.arange(4.0).reshape(2, 2), np.array([[0, 0], [1, 1]])
    for call, members in (
        (lambda m: bs.explain_loss(m, x[:2], y[:2], x, loss="squared", method="exact"), models),
        (lambda m: bs.explain_global(m, x, y, x[:4], loss="squared", method="exact"), models),
        (lambda m: bs.explain_text(m, "a good film"), counts),
        (lambda m: bs.explain_image(m, image, segments=halves), sums),
    ):
        found = call(bs.Ensemble(members))
        np.testing.assert_allclose(found.members, [call(member).values for member in members])
        assert found.diagnose().sources["models"] > 0


def test_refits_of_a_linear_model_are_exact_and_have_its_standard_errors(tmp_path):
    y = X[:, 0] + np.random.default_rng(1).normal(size=len(X))
    refits = bs.Ensemble.bootstrap(LinearRegression(), X[:, :3], y, n=60)
    found = bs.explain(refits, np.ones(3), np.zeros((1, 3)))
    few = bs.explain(bs.Ensemble(refits[:2]), X[0, :3], X[:, :3], checkpoint=tmp_path / "file")
    assert found.stop_reason == few.stop_reason == "exact"
    np.testing.assert_allclose(found.members[:, 0], [member.coef_ for member in refits])
    assert found.std == pytest.approx(len(X) ** -0.5, rel=0.35)


def test_the_interval_of_a_probability_stays_a_probability(tmp_path):
    refits = bs.Ensemble.bootstrap(LogisticRegression(), X[:40, :2], X[:40, 0] > 0, n=2)
    found = bs.explain(refits, [3.0, 0.0], X[:4, :2], output=True, checkpoint=tmp_path / "file")
    assert re.search(r"prediction \S+ \[\S+, 1\]", str(found))


def test_resamples_keep_whole_clusters_their_weights_and_every_class():
    clusters, y = np.arange(60) // 3, np.r_[np.zeros(59), 1]
    fit = lambda rows, y, sample_weight: (rows, y, sample_weight)  # noqa: E731
    rows = np.arange(60.0)
    samples = bs.Ensemble.bootstrap(fit, rows, y, clusters=clusters, sample_weight=2 * rows)
    for drawn, labels, weights in samples:
        times = np.bincount(drawn.astype(int), minlength=60).reshape(20, 3)
        assert (times == times[:, :1]).all()
        assert times.min() == 0
        assert labels.any()
        np.testing.assert_array_equal(weights, 2 * drawn)


def test_refits_of_a_pipeline_know_every_category_and_depend_on_the_seed_alone():
    frame = pd.DataFrame({"kind": ["a", "b"] * 59 + ["a", "rare"], "size": X[:, 0]})
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    pipeline = make_pipeline(encode, DecisionTreeClassifier(max_depth=3, max_features=1))
    data = pipeline, frame, np.where(X[:, 1] > 0, "yes", "no")
    options = {"n": 6, "sample_weight": np.ones(120)}
    with joblib.parallel_config(backend="threading"):
        both = [bs.Ensemble.bootstrap(*data, **options, n_jobs=jobs) for jobs in (1, 2)]
    first, second = ([member.predict_proba(frame) for member in refits] for refits in both)
    np.testing.assert_array_equal(first, second)
    assert not hasattr(pipeline[-1], "tree_")


def test_members_that_disagree_are_refused_by_name():
    frame = pd.DataFrame(X[:, :2], columns=["age", "debt"])
    fit = lambda x, *labels: LogisticRegression().fit(x, np.resize(labels, len(x)))  # noqa: E731
    with pytest.raises(ValueError, match=r"Members 0 and 1 .* classes: only member 1 has 'c'"):
        bs.Ensemble([fit(frame, "a", "b"), fit(frame, "a", "b", "c")])
    with pytest.raises(ValueError, match="features: only member 0 has 'debt'"):
        bs.Ensemble([fit(frame, 0, 1), fit(frame[["age"]], 0, 1)])
    with pytest.raises(ValueError, match="different outputs"):
        bs.explain_game(bs.Ensemble([lambda s: s[:, 0], lambda s: s[:, :2]]), 3)
    with pytest.raises(ValueError, match="at least 2 members"):
        bs.Ensemble([np.sum])
    with pytest.raises(TypeError, match=r"Ensemble\.bootstrap"):
        bs.Ensemble(LogisticRegression())


def test_a_rule_on_the_importances_is_judged_on_the_members_importances():
    found = bs.explain(networks(), X[:4], X, until=bs.Importance(bs.Width(absolute=1)))
    assert set(found.stop_reason) == {"met"}
    with pytest.warns(UserWarning, match="does not hold, and .* members differ by too much"):
        found = found.refine(networks(), until=bs.Importance(bs.Width(relative=0.01)))
    assert set(found.stop_reason) == {"budget"}
    assert not found.diagnose().settled


def test_a_predicted_target_is_the_same_class_for_every_member():
    models = [lambda x, w=w: np.outer(x[:, 0], w) for w in ([1, 0], [0, 2], [0, 3])]
    found = bs.explain(bs.Ensemble(models), [[1.0]], [[0.0]], target="predicted")
    assert found.members.ravel().tolist() == [0, 2, 3]


def test_plots_show_the_estimators_error_inside_the_models(result):
    for ax in (result[0].plot.forest(max_features=5), result[0].plot.waterfall(max_features=5)):
        lines = {c.get_gid(): np.array(c.get_segments()) for c in ax.collections if c.get_gid()}
        outer, inner = lines["intervals"][..., 0], lines["errors"][..., 0]
        assert ((outer[:, 0] < inner[:, 0]) & (inner[:, 1] < outer[:, 1])).all()
        plt.close(ax.figure)


def test_the_diagnosis_says_what_would_help(result):
    found = result.diagnose()
    assert (found.trustworthy, found.settled) == (True, True)
    assert found.sources["models"] >= 7 / 8
    assert sum(found.sources.values()) == pytest.approx(1)
    assert "Use more members: 20 or more." in found.advice
    assert any("more training data" in advice for advice in found.advice)
    assert re.search(r"prediction \S+ \[\S+, \S+\]", str(result[0]))


def test_a_member_that_outruns_its_share_of_the_time_gets_more(monkeypatch):
    clock, models = [time.time()], networks()
    monkeypatch.setattr(time, "time", lambda: clock[0])

    def slow_to_start(x):
        clock[0] += 300 * (models[0].inputs == 0)
        return models[0](x)

    found = bs.explain(bs.Ensemble([slow_to_start, *models[1:]]), X[:1], X, seconds=1000)
    assert found.stop_reason == "met"


def test_exact_members_that_were_cut_short_are_finished():
    refits = bs.Ensemble.bootstrap(DecisionTreeClassifier(max_depth=3), X, X[:, 0] > X[:, 1], n=2)
    with pytest.warns(UserWarning, match="time ran out"):
        cut = bs.explain(refits, X, X, seconds=1e-6)
    np.testing.assert_allclose(cut.refine(refits).members, bs.explain(refits, X, X).members)


def alike(count=8, spread=0.03):
    """Members that nearly agree, so that most of them stop early."""
    factors = 1 + spread * np.random.default_rng(1).normal(size=(count, 9))
    return bs.Ensemble(map(Network, 2 * SLOPES[0] * factors))


def width(found):
    low, high = found.interval()
    return (high - low).mean()


@pytest.mark.slow
def test_an_easy_first_member_does_not_lend_its_certainty_to_the_others():
    shares = []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        row, background = rng.normal(size=6), rng.normal(size=(400, 6))
        hard = Network(6 * rng.normal(size=6))
        exact = table_shapley(hard, row, background)
        easy = lambda x, row=row, exact=exact: (x == row) @ exact  # noqa: E731
        members, rule = (
            bs.Ensemble([easy, *(partial(hard) for _ in range(19))]),
            bs.Width(absolute=0.6),
        )
        low, high = bs.explain(members, row, background, until=rule, seed=seed).interval()
        shares.append(np.mean((low <= exact) & (exact <= high)))
    assert_covers(shares, 0.95)


@pytest.mark.parametrize("stop", range(1, 4))
def test_an_order_to_all_members_is_finished_before_the_row_is_judged(stop):
    before, after = [4, 3, 2, 2, 2] + [1] * 15, [4, 4, 3, 3, 3] + [2] * 15
    assert multilevel.under_way(before) == before
    assert multilevel.under_way(after[: stop + 1] + before[stop + 1 :]) == after


def test_a_little_more_budget_does_not_widen_the_intervals():
    first = bs.explain(alike(), X[0], X, until=bs.Width(relative=0.25))
    models, budget = alike(), int(1.2 * first.n_evaluations[0])
    finer = first.refine(models, budget=budget)
    assert 0.97 * budget < finer.n_evaluations[0] <= budget
    assert width(finer) < 1.1 * width(first)
    again = finer.refine(models, budget=2 * budget)
    assert 1.97 * budget < again.n_evaluations[0] <= 2 * budget
    assert width(again) < 1.1 * width(first)


def test_each_row_shares_out_a_new_budget_on_its_own():
    first = bs.explain(alike(), X[:2], X, until=bs.Width(absolute=0.1))
    cheap, dear = np.argsort(first.n_evaluations)
    budget = first.n_evaluations[dear] - 1
    assert first.n_evaluations[cheap] < budget
    assert first.refine(alike(), budget=budget).n_evaluations[dear] == budget + 1
    whole, part = (each.refine(alike(), budget=budget + 900) for each in (first, first[cheap]))
    np.testing.assert_allclose(whole[cheap].members, part.members)


def test_a_global_run_that_only_the_data_limit_is_met():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 9))
    slopes = rng.normal(size=9) * (1 + 0.03 * rng.normal(size=(6, 9)))
    members, y = bs.Ensemble(map(Network, 3 * slopes)), np.tanh(x @ slopes[0])
    assert bs.explain_global(members, x[:40], y[:40], x[:4], loss="squared").stop_reason == "met"


def test_the_summary_names_a_path_only_if_all_members_took_it():
    linear = [LinearRegression().fit(X, X @ slopes) for slopes in SLOPES[:2]]
    assert "from the model's coefficients" in str(bs.explain(bs.Ensemble(linear), X[:1], X))
    forests = [RandomForestRegressor(n, max_depth=2).fit(X, X[:, 0]) for n in (2, 3)]
    assert "from the model's trees" in str(bs.explain(bs.Ensemble(forests), X[:1], X))
    mixed = bs.Ensemble([*linear, Network(SLOPES[2])])
    assert "different paths" in str(bs.explain(mixed, X[:1], X))
