"""Rules, tables, files, exports and plots of interactions, and what `order=2` refuses."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from interaction_cases import Polynomial, whole_index
from truth import Counted, network

import bayeshap as bs

X = np.random.default_rng(0).normal(size=(300, 8))
FRAME = pd.DataFrame(X, columns=["age", "income", "$a$", "d", "e", "f", "g", "h"]).rename(
    "r{}".format
)


def curved(x):
    x = np.asarray(x)
    return 2 * x[:, 0] * np.tanh(x[:, 1]) + np.tanh(x[:, 2:].sum(axis=1))


@pytest.fixture(scope="module")
def game():
    return bs.explain_game(network(10, 0), 10, order=2, budget=100)


@pytest.fixture(scope="module")
def rows():
    return bs.explain(curved, FRAME[:4], FRAME, order=2, budget=3000)


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


@pytest.mark.slow
def test_verdicts_on_all_the_pairs_are_right():
    """Each of 16 verdicts is wrong with a chance of at most 0.05, and in fact far less."""
    wrong = []
    for seed in range(8):
        model, table = Polynomial(9, seed), np.random.default_rng(seed).normal(1, 0.3, (2000, 9))
        exact = model.index(np.full(9, 2.0), table)[np.triu_indices(9, 1)]
        for rule in (bs.TopK(2, of="interactions"), bs.Sign(tolerance=0.05, of="interactions")):
            result = bs.explain(model, np.full(9, 2.0), table, order=2, until=rule, seed=seed)[0]
            assert result.stop_reason in ("met", "tied")
            found = whole_index(result)[np.triu_indices(9, 1)]
            margin = rule.tolerance * np.abs(exact).max()
            if isinstance(rule, bs.TopK):
                named = np.abs(exact)[np.argsort(-np.abs(found))[:2]]
                wrong.append(named.min() < np.sort(np.abs(exact))[-2] - margin)
            else:
                wrong.append(((found * exact <= 0) & (np.abs(exact) > margin)).any())
    assert sum(wrong) <= 1


def test_a_width_is_of_the_whole_index_and_is_forecast():
    rule = bs.Width(absolute=0.1, of="interactions")
    with pytest.warns(UserWarning, match="budget ran out"):
        short = bs.explain(curved, X[0], X, order=2, until=rule, budget=3000)
    done = short.refine(curved, budget=70_000)
    table = done.interactions.summary()
    assert done.stop_reason[0] == "met"
    assert 0.05 < (table["upper"] - table["lower"]).max() <= 0.1
    assert 0.25 < short.evaluations_to_go()[0] / (done.n_evaluations[0] - 3000) < 4


@pytest.mark.parametrize("features", [["age", "income"], [("income", 0)]])
def test_the_sign_of_one_pair(features):
    rule = bs.Sign(features, of="interactions")
    result = bs.explain(curved, FRAME[1:2], FRAME, order=2, until=rule)[0]
    assert result.stop_reason == "met"
    assert result.n_evaluations < 8000
    assert abs(result.interactions.summary().loc[("age", "income"), "p_positive"] - 0.5) > 0.49


def test_tables_hold_the_whole_index(rows):
    pairs = rows.interactions
    line = pairs.summary().loc[("r2", "age", "income")]
    assert line["value"] == 2 * pairs.values[2, 0, 1] == 2 * pairs.values[2, 1, 0]
    assert line["upper"] == 2 * pairs.interval()[1][2, 0, 1]
    assert pairs.importance().index[0] == ("age", "income")
    assert pairs.importance()["importance"].iloc[0] == np.abs(2 * pairs.values[:, 0, 1]).mean()
    assert len(pairs.to_frame()) == 4 * 28
    assert pairs.top(28)["p_top"].eq(1).all()
    assert pairs.top(2, by="negative")["value"].iloc[0] == whole_index(rows)[0].min()
    assert "4 explained rows" in repr(pairs)


def test_draws_have_the_stated_spread_and_add_up_to_those_of_the_values(game):
    draws, pairs = game.interactions.draws(4000), game.interactions
    np.testing.assert_allclose(draws.sum(axis=2), game.draws(4000), atol=1e-12)
    np.testing.assert_array_equal(draws, draws.mT)
    low, high = pairs.interval(0.8)
    inside = ((low <= draws) & (draws <= high)).mean(axis=0)
    assert np.abs(inside - 0.8)[np.triu_indices(10, 1)].max() < 0.03
    assert abs(inside.diagonal().mean() - 0.8) < 0.08


@pytest.mark.parametrize("evidence", [True, False])
def test_files_and_pickles_keep_them(game, rows, tmp_path, evidence):
    rule = bs.Sign([("x0", "x1")], of="interactions")
    exact = bs.explain(curved, X[:2, :4], X[:9, :4], order=2, method="exact", until=rule)
    for result in (game, rows, exact):
        result.save(tmp_path / "result", evidence=evidence)
        for again in (bs.load(tmp_path / "result"), pickle.loads(pickle.dumps(result))):
            np.testing.assert_array_equal(
                again.interactions.interval(), result.interactions.interval()
            )
            assert again.settings["until"] == result.settings["until"]


def test_a_loaded_result_goes_on_as_the_original_would(rows, tmp_path):
    rows[:1].save(tmp_path / "result")
    first, second = (
        r.refine(curved, budget=5000) for r in (rows[:1], bs.load(tmp_path / "result"))
    )
    np.testing.assert_array_equal(first.interactions.values, second.interactions.values)


def test_a_checkpoint_resumes(tmp_path):
    model, options = Counted(curved), {"order": 2, "budget": 4000, "checkpoint": tmp_path / "log"}
    first = bs.explain(model, X[0], X, **options)
    model.sizes.clear()
    second = bs.explain(model, X[0], X, **options)
    assert model.sizes == [2, 24]  # which show that it is the same model
    np.testing.assert_array_equal(first.interactions.values, second.interactions.values)


def test_arviz_gets_the_whole_index(rows):
    drawn = rows.interactions.to_arviz(draws=200).posterior["interaction"]
    assert drawn.dims == ("chain", "draw", "row", "pair")
    found = drawn.sel(pair="age:income").mean(["chain", "draw"])
    assert (abs(found - whole_index(rows)[:, 0, 1]) < 0.4 * rows.interactions.std[:, 0, 1]).all()


def test_shap_draws_them(rows):
    shap = pytest.importorskip("shap")
    exported = rows.interactions.to_shap()
    np.testing.assert_allclose(
        exported.values.sum(axis=(1, 2)) + exported.base_values, rows.predictions
    )
    shap.summary_plot(exported, max_display=2, show=False, rng=np.random.default_rng(0))


def test_shapiq_draws_them(game):
    pytest.importorskip("shapiq")
    exported = game.interactions.to_shapiq()
    assert (exported.index, exported[0, 1]) == ("k-SII", whole_index(game)[0, 1])
    assert exported.values.sum() == pytest.approx(game.predictions)
    exported.plot_waterfall(show=False)


def test_plots_mark_the_pairs_in_doubt(game):
    table = game.interactions.summary()
    doubtful, plot = (table["lower"] <= 0) & (table["upper"] >= 0), game.interactions.plot
    assert 0 < doubtful.sum() < 45
    (hatched,) = [each for each in plot.heatmap().collections if each.get_gid() == "in doubt"]
    assert len(hatched.get_paths()) == doubtful.sum()
    edges = plot.network(max_pairs=None).patches
    assert sum(edge.get_gid() == "in doubt" for edge in edges) == doubtful.sum()
    assert plot.forest().get_yticklabels()[0].get_text() == " & ".join(table.index[0])
    with pytest.raises(ValueError, match="needs rows of a table"):
        plot.scatter(0, 1)


def test_scatter_finds_the_strongest_partner(rows):
    ax = rows.interactions.plot.scatter("income")
    assert ax.get_title("left").startswith("Interaction of income and age")
    first_order = bs.explain(lambda x: x[:, 0] * x[:, 2] + x[:, 1], X[:30, :3], X[:5, :3])
    for result, name in ((rows, "income"), (first_order, "x2")):
        assert result.plot.scatter(0, color="auto").child_axes[0].get_ylabel() == name


@pytest.mark.parametrize(
    ("d", "options", "message"),
    [
        (201, {"order": 2}, "up to 200 features"),
        (1, {"order": 2}, "two features or more"),
        (5, {"order": 3}, "order must be 1"),
        (5, {"order": 2, "method": "kernel"}, "leave out method"),
        (5, {"order": 2, "engine": bs.Conjugate(interactions=False)}, "Leave out engine"),
        (5, {"until": bs.TopK(1, of="interactions")}, "needs order=2"),
        (5, {"order": 2, "until": bs.TopK(11, of="interactions")}, "no top 11 of 10 pairs"),
        (5, {"order": 2, "until": bs.Sign([(0, 0)], of="interactions")}, "two different"),
    ],
)
def test_refusals_come_before_any_model_call(d, options, message):
    game = Counted(lambda s: s.sum(axis=1))
    with pytest.raises(ValueError, match=message):
        bs.explain_game(game, d, **options)
    assert not game.sizes


def test_a_first_order_result_names_the_remedy():
    result = bs.explain_game(lambda s: s.sum(axis=1), 3)
    assert not hasattr(result, "interactions")
    with pytest.raises(ValueError, match=r"refine\(model, order=2\)"):
        result.interactions  # noqa: B018


def test_concat_keeps_them_where_every_part_has_them(rows):
    joined = bs.concat([rows[2:], rows[:2]]).interactions
    np.testing.assert_array_equal(joined.std, rows.interactions.std[[2, 3, 0, 1]])
    mixed = bs.concat([rows, bs.explain(curved, FRAME[:1], FRAME, budget=600)])
    assert not hasattr(mixed, "interactions")


def test_a_model_that_jitters_has_no_exact_interactions():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="two different answers"):
        result = bs.explain_game(lambda s: rng.normal(size=len(s)), 5, order=2)
    assert result.interactions.std.all()


def test_each_order_has_its_own_top(game):
    rule = bs.TopK(45, by="negative", of="interactions")
    result = game.refine(network(10, 0), until=rule)
    assert (len(result.top()), len(result.interactions.top())) == (5, 45)
    assert "largest in size" in result.plot.ranks().get_xlabel()
