import numpy as np
import pytest
from scipy.stats import norm
from truth import Counted, least_hits, network, shapley, table_shapley

import bayeshap as bs
from bayeshap._estimators.enumeration import estimator as exact

UNBIASED = [
    pytest.param({"method": method, "antithetic": antithetic}, id=f"{method}-{antithetic}")
    for method in ("permutation", "owen")
    for antithetic in (True, False)
]
SAMPLING = [*UNBIASED, pytest.param({"method": "kernel"}, id="kernel")]
HOLDERS = np.array([8, 12, 6, 14, 8, 9, 13, 10, 10, 10])
COSTS = np.repeat(np.arange(1, 11), HOLDERS)
TEXTBOOK = {
    "gloves": (lambda s: s[:, :2].any(axis=1) & s[:, 2], [1 / 6, 1 / 6, 2 / 3]),
    "eec": (lambda s: s @ [4, 4, 4, 2, 2, 1] >= 12, [7 / 30] * 3 + [3 / 20] * 2 + [0]),
    "council": (lambda s: s @ ([7] * 5 + [1] * 10) >= 39, [421 / 2145] * 5 + [4 / 2145] * 10),
    "airport": (
        lambda s: (s * COSTS).max(axis=1),
        np.repeat(np.cumsum(1 / HOLDERS[::-1].cumsum()[::-1]), HOLDERS),
    ),
}


def three_way(x):
    x = x.astype(float)
    return x[:, 0] * x[:, 1] * x[:, 2] + np.tanh(x[:, 1] + x[:, 3] - x[:, 4]) + x[:, 4]


def assert_within_its_error(result, expected):
    low, high = result.interval(1 - 1e-3 / np.size(expected))
    assert ((low - 1e-12 <= expected) & (expected <= high + 1e-12)).all()


@pytest.mark.parametrize("options", SAMPLING)
@pytest.mark.parametrize("name", TEXTBOOK)
def test_textbook_games(name, options):
    game, expected = TEXTBOOK[name]
    result = bs.explain_game(
        game, len(expected), budget=min(2000 * len(expected), 40_000), **options
    )
    assert_within_its_error(result, np.array(expected))
    # A marginal contribution lies between 0 and the total, which bounds its variance.
    orders = result.n_evaluations / (2 * len(expected))
    assert result.std.max() < (sum(expected) * max(expected) / orders) ** 0.5
    assert result.values.sum() == pytest.approx(sum(expected))


@pytest.mark.parametrize("name", ["gloves", "eec", "council"])
def test_exact_method_on_textbook_games(name):
    game, expected = TEXTBOOK[name]
    result = bs.explain_game(game, len(expected), method="exact")
    repeats = 2 if len(expected) < 4 else 8 + 4  # the last four for having few values
    assert (result.stop_reason, result.n_evaluations) == ("exact", 2 ** len(expected) + repeats)
    np.testing.assert_allclose(result.values, expected, rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("options", UNBIASED)
def test_no_bias_in_short_runs(options):
    expected, runs = shapley(three_way, 5), 150
    budget = 2 + (8 * 24 if options["method"] == "owen" else 64)
    found = np.array(
        [
            bs.explain_game(three_way, 5, budget=budget, seed=s, **options).values
            for s in range(runs)
        ]
    )
    allowed = norm.isf(1e-3 / 10) * found.std(axis=0) / runs**0.5
    assert (abs(found.mean(axis=0) - expected) <= allowed).all()


@pytest.mark.slow
@pytest.mark.parametrize("options", SAMPLING)
def test_intervals_cover_the_background_not_tried(options):
    rng = np.random.default_rng(0)
    background, row, weights = rng.normal(size=(600, 5)), rng.normal(size=5), rng.random(600)
    expected, hits = table_shapley(three_way, row, background, weights), []
    for seed in range(80):
        model = Counted(three_way)
        result = bs.explain(
            model, row, background, background_weights=weights, budget=2000, seed=seed, **options
        )
        assert 1970 < sum(model.sizes) == result.n_evaluations[0] <= 2000
        assert result.values.sum() == pytest.approx(expected.sum())
        low, high = result.interval()
        hits += list((low[0] <= expected) & (expected <= high[0]))
    # A run's five errors add up to zero, so they count as four trials.
    assert np.mean(hits) * 320 >= least_hits(320, 0.95)


@pytest.mark.parametrize("options", SAMPLING)
def test_many_outputs_and_a_rule(options):
    rng = np.random.default_rng(1)
    background, row = rng.normal(size=(300, 6)), rng.normal(size=6)

    def model(x):
        return np.column_stack([three_way(x), network(6, 0)(x)])

    result = bs.explain(model, row, background, until=bs.Width(relative=0.2), **options)[0]
    assert result.stop_reason in ("met", "exact")
    assert_within_its_error(result, table_shapley(model, row, background))


@pytest.mark.parametrize("options", SAMPLING)
def test_a_noisy_game_gives_the_values_of_its_mean(options):
    rng = np.random.default_rng(0)
    result = bs.explain_game(
        lambda s: three_way(s) + rng.normal(size=len(s)),
        5,
        budget=20_000,
        noisy=True,
        **options,
    )
    assert_within_its_error(result, shapley(three_way, 5))
    assert result.std.max() < 0.06


@pytest.mark.parametrize("options", UNBIASED)
def test_a_null_player_gets_zero(options):
    result = bs.explain_game(three_way, 7, budget=600, **options)
    assert abs(result.values[5:]).max() < 1e-15


@pytest.mark.parametrize("options", SAMPLING)
def test_refine_builds_on_what_was_paid_for(options):
    game = Counted(network(14, 0))
    first = bs.explain_game(game, 14, budget=1000, **options)
    second = first.refine(game, budget=6000)
    assert sum(game.sizes) == second.n_evaluations <= 6000
    assert np.linalg.norm(second.std) < 0.7 * np.linalg.norm(first.std)


@pytest.mark.parametrize("held", [8 * 7, 8 * 100, 2**22])
def test_exact_method_in_tiles(held, monkeypatch):
    monkeypatch.setattr(exact, "MOST_HELD", held)
    rng = np.random.default_rng(0)
    background, row, weights = rng.normal(size=(20, 6)), rng.normal(size=6), rng.random(20)
    model = Counted(lambda x: np.column_stack([three_way(x), x.prod(axis=1)]))
    result = bs.explain(model, row, background, background_weights=weights, method="exact")[0]
    assert max(model.sizes) <= held // 4 + 20
    assert (result.stop_reason, result.n_evaluations) == ("exact", 1 + 20 * 63 + 8)
    np.testing.assert_allclose(
        result.values, table_shapley(model, row, background, weights), atol=1e-13
    )
    assert result.values[5, 0] == 0


def test_exact_method_is_refused_with_the_count():
    model = Counted(lambda x: x.sum(axis=1))
    with pytest.raises(ValueError, match="1,099,511,627,776 evaluations"):
        bs.explain_game(model, 40, method="exact")
    with pytest.raises(ValueError, match="1,024 evaluations, more than the budget"):
        bs.explain_game(model, 10, method="exact", budget=1000)
    X = np.random.default_rng(0).normal(size=(2000, 20))
    with pytest.raises(ValueError, match="2,097,150,001 evaluations"):
        bs.explain(model, X[0], X, method="exact")
    with pytest.raises(ValueError, match="method='exact' needs"):
        bs.explain_global(model, X, X[:, 0], X[:10], method="exact")
    assert model.sizes == []
