from dataclasses import replace

import arviz_plots
import arviz_stats
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from plot_cases import NAMES, altered, as_if_from_a_network, game, play, sampled, table, unfinished
from scipy.stats import norm

import bayeshap as bs
from bayeshap._run.held_out import held_out

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _closed():
    yield
    plt.close("all")


def test_the_posterior_has_named_axes_and_efficient_draws():
    result = table()
    values = result.to_arviz(draws=250).posterior["shapley"]
    assert values.dims == ("chain", "draw", "row", "feature", "output")
    assert list(values.feature) == NAMES
    assert list(values.output) == ["no", "yes"]
    totals = np.broadcast_to(result.predictions - result.base_values, (4, 250, 6, 2))
    np.testing.assert_allclose(values.sum("feature"), totals, atol=1e-10)
    error = np.abs(values.mean(("chain", "draw")).values - result.values)
    assert (error <= 5 * result.std / np.sqrt(1000) + 1e-12).all()
    assert result[1].to_arviz().posterior["shapley"].dims[2:] == ("feature", "output")


def test_a_samplers_own_chains_and_statistics_are_kept():
    result = sampled(table(), divergences=2)
    tree = result.to_arviz()
    samples = result._record.runs[0].posterior.samples
    np.testing.assert_array_equal(tree.posterior["shapley"].isel(row=0), samples)
    by_row = tree.sample_stats_by_row["diverging"]
    assert by_row.sum(("chain", "draw")).values.tolist() == [2] + [0] * 5
    np.testing.assert_array_equal(tree.sample_stats["diverging"], by_row.any("row"))
    assert "note" not in tree.posterior.attrs
    assert "say nothing" in table().to_arviz(draws=2).posterior.attrs["note"]
    with pytest.raises(ValueError, match="NUTS made 250"):
        result.to_arviz(draws=251)


def test_the_observed_coalition_values_are_the_games():
    tree = game().to_arviz(draws=2, predictive=True)
    coalitions = tree.constant_data["coalition"].values
    np.testing.assert_allclose(tree.constant_data["coalition_value"], play(coalitions))
    half = (play(coalitions) - play(~coalitions)) / 2
    np.testing.assert_allclose(tree.observed_data["value"], half)


def test_loo_is_the_density_of_the_held_out_predictions():
    result = game()
    check = held_out(result._record, 0)
    direct = norm.logpdf(check.observed, check.predicted, check.sd)[:, 0]
    found = arviz_stats.loo(result.to_arviz(draws=250, predictive=True), pointwise=True)
    usual = np.abs(check.errors[:, 0]) < 2  # further out, the unknown scale matters
    np.testing.assert_allclose(found.elpd_i[usual], direct[usual], atol=0.15)


def test_each_observation_of_a_table_says_what_it_is():
    tree = table()[:2].to_arviz(draws=2, predictive=True)
    facts, value = tree.constant_data.dataset, tree.observed_data["value"].values
    assert set(facts["player"].values) == set(NAMES[:5])
    assert set(facts["explained_row"].values) == {0, 1}
    yes = facts["explained_output"].values == "yes"
    np.testing.assert_allclose(value[yes], -value[~yes], atol=1e-12)
    assert np.isfinite(tree.log_likelihood["value"]).all()


def test_arviz_summary_agrees_with_the_result():
    result = game()
    summary = arviz_stats.summary(result.to_arviz(), kind="stats", round_to="none")
    assert list(summary.index)[:2] == ["shapley[x0]", "shapley[x1]"]
    assert (np.abs(summary["mean"] - result.values) < 5 * result.std / np.sqrt(4000)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "plot", ["forest", "trace", "rank", "ess_evolution", "ppc_dist", "ppc_pit"]
)
def test_arviz_plots_run(plot):
    tree = sampled(table()[:2], divergences=1).to_arviz(draws=60, predictive=True)
    few = {} if "ppc" in plot else {"coords": {"feature": ["age"], "output": ["yes"]}}
    figure = getattr(arviz_plots, f"plot_{plot}")(tree, **few).viz["figure"].item()
    assert any(ax.lines for ax in figure.axes)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: game(d=4), {"predictive": True}, "values are exact"),
        (lambda: as_if_from_a_network(game()), {"predictive": True}, "network"),
        (
            lambda: bs.explain_game(play, 10, method="owen", budget=600),
            {"predictive": True},
            "'owen'",
        ),
        (table, {"draws": 10**6}, "fewer rows"),
        (game, {"draws": 0}, "at least 1"),
    ],
)
def test_what_cannot_be_exported_says_why(make, options, message):
    with pytest.raises(ValueError, match=message):
        make().to_arviz(**options)


def test_each_round_is_exported_and_the_last_has_the_results_intervals():
    result = bs.explain_game(lambda s: np.tanh(s @ np.arange(14) / 40) ** 3, 14, budget=400)
    tree = result.to_arviz()
    drawn = tree["rounds"]["shapley"]
    assert drawn.dims == ("chain", "draw", "feature", "evaluations")
    assert drawn.evaluations[-1] == result.n_evaluations
    low, high = drawn.quantile([0.025, 0.975], ("chain", "draw")).values
    # Of 1,000 evenly spaced quantiles, the 2.5% point is off by under 1% of the interval's width.
    width = np.subtract(*result.interval()[::-1])
    assert (np.abs([low[:, -1], high[:, -1]] - np.array(result.interval())) <= 0.01 * width).all()
    assert (high - low)[:, 0].mean() > 2 * width.mean()
    arviz_plots.plot_forest(tree, group="rounds", combined=True, coords={"feature": ["x9"]})


def test_a_row_that_has_stopped_keeps_its_last_round():
    rows = np.random.default_rng(0).normal(size=(200, 8))

    def model(x):
        return np.tanh(x[:, :4].prod(axis=1) + x.sum(axis=1))

    short = bs.explain(model, rows[:1], rows, budget=600)
    long = bs.explain(model, rows[1:2], rows, budget=600).refine(model, budget=3000)
    means = bs.concat([short, long]).to_arviz()["rounds"]["shapley"].mean(("chain", "draw"))
    assert means.evaluations[-1] == short.n_evaluations[0] + long.n_evaluations[0]
    np.testing.assert_allclose(means[..., -1], np.vstack([short.values, long.values]), atol=1e-12)
    np.testing.assert_allclose(means[0, :, -2], short.values[0], atol=1e-12)


def test_shap_averages_over_rows_that_have_text_cells():
    shap = pytest.importorskip("shap")
    rows = pd.DataFrame({"mass": [1.0, 2.0, 4.0], "kind": list("aba")})
    exported = bs.explain(lambda x: x["mass"] * (x["kind"] == "a"), rows, rows).to_shap()
    means = exported.abs.mean(0)
    np.testing.assert_allclose(means.values, np.abs(exported.values).mean(axis=0))
    assert means.lower_bounds is None
    assert exported.data[1, 1] == "b"
    assert shap.plots.bar(exported, show=False).containers


def test_a_row_without_values_is_nan_as_in_the_result():
    values = unfinished(table()).to_arviz(draws=2).posterior["shapley"]
    assert values.isnull().all(("chain", "draw", "feature", "output")).values.tolist()[:2] == [1, 0]


def test_shap_gets_values_bounds_and_cells_and_draws_them():
    shap = pytest.importorskip("shap")
    result = table()
    exported = result.to_shap(0.9)
    np.testing.assert_array_equal(exported.values, result.values)
    np.testing.assert_array_equal(exported.lower_bounds, result.interval(0.9)[0])
    one = exported[0, 2:, 1]
    assert one.data[0] == "rent"
    assert one.base_values == result.base_values[0, 1]
    assert shap.plots.waterfall(one, show=False).figure.axes[0].containers
    np.testing.assert_array_equal(result[0].to_shap()[:, 1].values, result.values[0, :, 1])
    plt.close("all")
    assert shap.plots.waterfall(game().to_shap(), show=False).figure.axes[0].containers


def test_shap_tells_features_from_as_many_outputs_and_keeps_row_labels():
    rows = pd.DataFrame(np.eye(2), index=["ann", "bo"], columns=["a", "b"])
    result = bs.explain(lambda t: pd.DataFrame({"u": t.a, "v": 3 * t.a + t.b}), rows, 0 * rows[:1])
    assert list(result.to_shap().instance_names) == ["ann", "bo"]
    for one in (result.to_shap()[0, :, 1], result.to_shap()[0][:, 1], result[0].to_shap()[:, 1]):
        assert dict(zip(one.feature_names, one.values, strict=True)) == {"a": 3, "b": 0}


@pytest.mark.parametrize("outputs", [1, 3])
def test_shap_draws_a_text_with_its_spaces(outputs):
    import shap

    def model(texts):
        return np.outer([len(text) for text in texts], range(1, outputs + 1))

    found = bs.explain_text(model, "so far, good!").to_shap()
    assert "".join(found.data) == "so far, good!"
    assert "far, " in shap.plots.text(found, display=False)


def test_the_long_table_goes_to_parquet_and_polars(tmp_path):
    import polars as pl

    rows = pd.DataFrame(
        {"soil": ["clay", None], "mass": [1.5, np.nan], "wet": [True, False], "n": [1, 2]},
        index=pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]),
    )
    for columns, groups, cells in (
        (["soil", "mass", "wet", "n"], {"both": ["wet", "n"]}, ["True, 1", "clay", "1.5"]),
        (["mass", "wet"], None, [1.5, 1]),
    ):
        table = rows[columns]
        frame = bs.explain(lambda t: 1.0 * t.wet, table, table, groups=groups).to_frame()
        frame.to_parquet(tmp_path / "long")
        for read in (pl.read_parquet(tmp_path / "long"), pl.from_pandas(frame)):
            assert read["data"].to_list()[: len(cells)] == cells
            assert read["data"].null_count() == len(cells) - 1


@pytest.mark.slow
def test_arviz_draws_the_energy_and_the_pairs_of_several_rows():
    import arviz_plots as azp

    result = sampled(table(), divergences=2)[:2]
    fit = result._record.runs[0].fit
    energy = np.random.default_rng(0).gamma(3, size=(4, 250))
    result = altered(result, fit=replace(fit, sample_stats={**fit.sample_stats, "energy": energy}))
    tree = result.to_arviz()
    np.testing.assert_array_equal(tree.sample_stats["energy"], energy)
    azp.plot_energy(tree)
    # Two of each: with an axis of length 1, whether `plot_pair` fails turns on the hash seed.
    coords = {"feature": result.feature_names[:2], "output": result.output_names[0]}
    azp.plot_pair(tree, coords=coords, visuals={"divergence": True})
    plt.close("all")
