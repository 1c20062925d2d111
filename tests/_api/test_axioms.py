"""The axioms, on random games: exactly where the budget covers the game, else in each draw."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from truth import network, shapley, table_shapley

import bayeshap as bs

quick = settings(max_examples=15)
seeds = st.integers(0, 2**16)


def random_game(d, seed):
    worth = np.random.default_rng(seed).normal(size=2**d)
    return lambda s: worth[s @ 2 ** np.arange(d)]


def exact(value, d):
    result = bs.explain_game(value, d, budget=2**d)
    assert result.stop_reason == "exact"
    assert not result.std.any()
    return result.values


@quick
@given(st.integers(1, 8), seeds)
def test_a_budget_for_every_coalition_gives_the_definition(d, seed):
    game = random_game(d, seed)
    np.testing.assert_allclose(exact(game, d), shapley(game, d), atol=1e-12)


@quick
@given(st.integers(7, 11), seeds, st.sampled_from(["active", "random"]))
def test_efficiency_holds_in_the_mean_and_every_draw(d, seed, sampler):
    game = random_game(d, seed)
    result = bs.explain_game(game, d, budget=6 * d, seed=seed, sampler=sampler)
    total = game(np.ones(d, bool)) - game(np.zeros(d, bool))
    assert result.predictions - result.base_values == pytest.approx(total)
    np.testing.assert_allclose(result.values.sum(), total, atol=1e-11)
    np.testing.assert_allclose(result.draws(50).sum(axis=1), total, atol=1e-11)


@quick
@given(st.integers(2, 7), seeds)
def test_a_null_player_gets_nothing(d, seed):
    game = random_game(d - 1, seed)
    assert exact(lambda s: game(s[:, 1:]), d)[0] == pytest.approx(0, abs=1e-12)


@quick
@given(st.integers(2, 7), seeds)
def test_interchangeable_players_get_the_same(d, seed):
    game = random_game(d, seed)
    values = exact(lambda s: game(s) + game(s[:, [1, 0, *range(2, d)]]), d)
    assert values[0] == pytest.approx(values[1], abs=1e-12)


@quick
@given(st.integers(1, 7), seeds, st.floats(-5, 5))
def test_values_are_linear_in_the_game(d, seed, factor):
    one, other = random_game(d, seed), random_game(d, seed + 1)
    both = exact(lambda s: one(s) + factor * other(s), d)
    np.testing.assert_allclose(both, exact(one, d) + factor * exact(other, d), atol=1e-11)


@quick
@given(st.integers(2, 7), seeds)
def test_a_value_depends_on_the_players_own_marginals_alone(d, seed):
    game, others = random_game(d, seed), random_game(d - 1, seed + 1)
    changed = exact(lambda s: game(s) + others(s[:, 1:]), d)
    assert changed[0] == pytest.approx(exact(game, d)[0], abs=1e-12)


@quick
@given(st.integers(5, 9), seeds)
def test_a_sampled_background_keeps_efficiency_and_the_null_player(d, seed):
    inner, data = network(d - 1, seed), np.random.default_rng(seed).normal(size=(301, d))
    result = bs.explain(lambda x: inner(x[:, 1:]), data[0], data[1:], budget=3000, seed=seed)
    total = inner(data[0, 1:]) - inner(data[1:, 1:]).mean()
    np.testing.assert_allclose(result.draws(20).sum(axis=-1), total, atol=1e-11)
    assert result.values[0, 0] == pytest.approx(0, abs=1e-11)


@quick
@given(st.integers(1, 6), st.integers(1, 9), seeds)
def test_small_tables_with_equal_cells_give_the_definition(d, n, seed):
    model, data = network(d, seed), np.random.default_rng(seed).integers(0, 2, (n + 1, d))
    result = bs.explain(model, data[0], data[1:], budget=n * 2**d)
    assert result.stop_reason.tolist() == ["exact"]
    expected = table_shapley(model, data[0], data[1:])
    np.testing.assert_allclose(result.values[0], expected, atol=1e-12)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_answer_has_the_models_units(unit):
    model, data = network(10, 0), np.random.default_rng(0).normal(size=(400, 10))
    for run in (
        lambda f: bs.explain_game(f, 10, budget=150),
        lambda f: bs.explain(f, data[0], data, until=bs.Width(relative=0.1)),
    ):
        plain, scaled = run(model), run(lambda x: unit * model(x))
        assert scaled.n_evaluations == plain.n_evaluations
        np.testing.assert_allclose(scaled.values / unit, plain.values, atol=1e-7)
        np.testing.assert_allclose(scaled.std / unit, plain.std, atol=1e-7)
