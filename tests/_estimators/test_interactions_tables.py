"""Interactions against a whole background: sampled, enumerated, from leaves, and of ensembles."""

import lightgbm
import numpy as np
import pytest
from interaction_cases import Polynomial, error, holds, mean_game, pair_index, whole_index
from sklearn.linear_model import Ridge
from tree_cases import loans
from truth import Counted, network

import bayeshap as bs


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 10))
    X[:, 1], X[:, 2] = X[:, 1] > 0.5, np.exp(X[:, 2])
    return X


@pytest.mark.slow
def test_intervals_hold_the_index_against_the_whole_background(table):
    hits, diagonal, errors = [], [], []
    for seed in range(20):
        model, row = Polynomial(10, seed), table[seed]
        result = bs.explain(model, row, table, order=2, budget=12_000, seed=seed)[0]
        assert result.n_evaluations <= 12_000
        exact = model.index(row, table)
        live = exact[np.triu_indices(10, 1)] != 0
        hits.append([holds(result, exact, level)[live].mean() for level in (0.8, 0.95)])
        errors.append(error(result, exact))
        np.testing.assert_allclose(result.interactions.values.sum(axis=1), result.values)
        spread = result.interactions.std.diagonal()
        diagonal.append(result.interactions.draws(400).std(axis=0).diagonal() / spread)
    # A run's coverage has a standard deviation near 0.04 at 95% and 0.08 at 80%.
    assert (np.mean(hits, axis=0) > [0.8 - 0.055, 0.95 - 0.03]).all()
    assert np.mean(errors) < 0.3
    assert np.median(diagonal) == pytest.approx(1, abs=0.15)


def test_weights_and_several_outputs(table):
    first, second = network(7, 0), network(7, 1)
    model = lambda x: np.column_stack([first(x), second(x)])  # noqa: E731
    X, weights = table[:200, :7], np.exp(table[:200, 0])
    exact = pair_index(mean_game(model, X[0], X, weights), 7) / 2
    above = np.triu_indices(7, 1)
    found = bs.explain(model, X[0], X, background_weights=weights, order=2, budget=9000)[0]
    np.testing.assert_allclose(
        found.sel(output=1).interactions.draws(3), found.interactions.draws(3)[..., 1]
    )
    scores = (found.interactions.values - exact)[above] / found.interactions.std[above]
    assert 0.4 < np.sqrt(np.mean(scores**2)) < 1.4
    found = bs.explain(model, X[0], X, background_weights=weights, order=2, method="exact")[0]
    np.testing.assert_allclose(found.interactions.values[above], exact[above], atol=1e-12)


def test_a_pair_that_never_interacts_shrinks_to_no_width_and_is_seldom_asked(table):
    model = lambda x: np.tanh(x[:, 0] * x[:, 3]) + np.sin(x).sum(axis=1)  # noqa: E731
    result = bs.explain(model, table[0], table, order=2, budget=60_000)[0]
    others = np.triu(np.ones((10, 10), bool), 1)
    others[0, 3] = False
    assert not result.interactions.values[others].any()
    assert result.interactions.std[others].max() < 1e-6 * result.interactions.std[0, 3]
    counts = np.bincount(result._record.runs[0].evidence.differences.pairs)
    assert counts[2] > 4 * np.median(counts)


def test_a_small_background_is_covered(table):
    model = Polynomial(10, seed=3)
    result = bs.explain(model, table[9], table[:3], order=2, budget=1000)
    assert holds(result, model.index(table[9], table[:3])).mean() > 0.85


def test_a_row_that_equals_the_background_in_some_features(table):
    model, X = Polynomial(10, seed=4), table.copy()
    X[:, [0, 5]] = 1
    result = bs.explain(model, X[0], X, order=2, budget=10_000)[0]
    assert not result.interactions.values[[0, 5]].any()
    assert not result.interactions.std[[0, 5]].any()
    assert error(result, model.index(X[0], X)) < 0.3


def test_refining_to_order_two_keeps_the_permutations(table):
    model = Counted(Polynomial(10, seed=5))
    first = bs.explain(model, table[0], table, budget=5000)
    with pytest.raises(ValueError, match="least that works with order=2"):
        first.refine(model, order=2, budget=5100)
    second = first.refine(model, order=2, budget=15_000)
    assert sum(model.sizes) <= 15_000
    assert np.linalg.norm(second.std) < 1.1 * np.linalg.norm(first.std)
    assert holds(second, model.function.index(table[0], table)).mean() > 0.85


def test_refining_an_enumeration_enumerates_again(table):
    model, X = Polynomial(4, seed=0), table[:30, :4]
    second = bs.explain(model, X[0], X, method="exact").refine(model, order=2)
    assert error(second, model.index(X[0], X)) < 1e-12


@pytest.fixture(scope="module")
def boosted():
    frame, score = loans(120)
    options = {"min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1, "verbose": -1}
    return frame, lightgbm.LGBMRegressor(n_estimators=8, n_jobs=1, **options).fit(frame, score)


@pytest.mark.parametrize(
    "options", [{}, {"groups": {"money": ["income", "debt"]}, "fixed": ["plan"]}]
)
def test_trees_with_categories_and_gaps_are_exact(boosted, options):
    frame, model = boosted
    result = bs.explain(model, frame[:3], frame[:40], order=2, **options)
    black_box = lambda x: model.predict(x)  # noqa: E731
    exact = bs.explain(black_box, frame[:3], frame[:40], order=2, method="exact", **options)
    assert result._record.answers[0].estimator == "trees"
    assert np.abs(whole_index(exact)).max() > 0.05
    np.testing.assert_allclose(result.interactions.values, exact.interactions.values, atol=1e-10)
    refined = bs.explain(model, frame[:3], frame[:40], **options).refine(model, order=2)
    np.testing.assert_array_equal(refined[1].interactions.values, result.interactions.values[1])


def test_a_linear_model_has_only_main_effects(table):
    result = bs.explain(Ridge().fit(table, table[:, 0] + table[:, 4]), table[:2], table, order=2)
    assert set(result.stop_reason) == {"exact"}
    np.testing.assert_array_equal(result.interactions.values, result.values[..., None] * np.eye(10))


def test_an_ensemble_has_the_spread_of_its_members(table):
    X, heights = table[:20, :3], np.array([1.0, 1.5, 2.0, 3.0, 3.5])
    members = [lambda x, h=h: h * x[:, 0] * x[:, 2] + x[:, 1] for h in heights]
    one = bs.explain(members[0], X[:2], X, order=2).interactions.values[:, 0, 2]
    ensemble = bs.Ensemble(members)
    first = bs.explain(ensemble, X[:2], X)
    for result in (bs.explain(ensemble, X[:2], X, order=2), first.refine(ensemble, order=2)):
        pairs = result.interactions
        np.testing.assert_allclose(pairs.values[:, 0, 2], one * heights.mean())
        half = 2.7764 * heights.std(ddof=1) * np.sqrt(1.2) * np.abs(one)
        np.testing.assert_allclose((pairs.interval()[1] - pairs.values)[:, 0, 2], half, rtol=1e-4)
        np.testing.assert_allclose(pairs.draws(20).sum(axis=-1), result.draws(20), atol=1e-9)


def test_a_rule_that_the_members_put_out_of_reach_says_so(table):
    members = [lambda x, h=h: h * x[:, 0] * x[:, 2] + x.sum(axis=1) for h in (1, 2, 3, 4)]
    rule = bs.Width(relative=0.01, of="interactions")
    with pytest.warns(UserWarning, match="members differ by too much"):
        result = bs.explain(bs.Ensemble(members), table[0], table, order=2, until=rule)
    assert result.n_evaluations[0] < 60_000
