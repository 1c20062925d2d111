"""Features in combination, as a user meets them."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from truth import assert_covers

import bayeshap as bs
from bayeshap._core.posterior import Posterior
from bayeshap._estimators.nuts.mixing import Mixing

DATA = np.random.default_rng(0).normal(size=(40, 7))


def model(x):
    x = np.asarray(x)
    return np.tanh(x.sum(axis=1) / 2) + x[:, 0] * x[:, -1]


def test_top_follows_the_rule_and_fits_few_features():
    assert len(bs.explain_game(lambda s: s @ [1, 2], 2).top()) == 2
    assert len(bs.explain_game(lambda s: s @ range(7), 7).top()) == 5
    lowest = bs.explain_game(lambda s: s @ range(1, 8), 7, until=bs.TopK(2, by="negative")).top()
    assert lowest.index.tolist() == ["x0", "x1"]


def test_every_applicants_reasons_are_printed():
    result = bs.explain(model, np.tile(DATA[:25, :4], (2, 1)), DATA[-1:, :4])
    assert "..." not in repr(result.top(4))


def test_rows_are_named_by_label_and_position():
    frame = pd.DataFrame(DATA, index=[f"id{i}" for i in range(40)])
    rows = frame[:3].copy()
    rows.iloc[1] = frame.iloc[-1]
    result = bs.explain(model, rows, frame[-1:], budget=40)
    assert "budget spent (2 of 3 rows); exact in row id1 (position 1)" in result.summary().notes
    assert "row id0 (position 0) of 3" in result.plot.waterfall().get_title("left")
    plt.close("all")


def test_a_missing_cell_reads_as_missing():
    result = bs.explain(lambda x: np.isnan(x).sum(axis=1), [np.nan, 1.0], [[0.0, 0.0]])
    assert "missing" in repr(result)


def test_a_loss_is_not_called_a_prediction():
    options = {"background": DATA[:2, :3], "loss": "squared"}
    row = repr(bs.explain_loss(model, DATA[:1, :3], [1.0], **options))
    overall = repr(bs.explain_global(model, DATA[:, :3], DATA[:, 3], **options))
    assert row.startswith("Loss SHAP")
    assert "prediction" not in row
    assert overall.startswith("Global SHAP")
    assert "Minus the mean loss" in overall


def test_a_random_model_is_not_exact_even_on_its_own_background():
    assert bs.explain(model, DATA[0], DATA[:1], noisy=True)[0].stop_reason == "met"


def test_no_budget_is_promised_to_make_up_for_few_data_rows():
    rule = bs.Width(relative=1e-3)
    with pytest.warns(UserWarning, match="only these data rows"):
        result = bs.explain_global(model, DATA, DATA[:, 0], DATA[:8], budget=5000, until=rule)
    assert result.evaluations_to_go() == np.inf


def test_meta_explains_losses():
    data = model, DATA[:36], DATA[:36, 0], DATA[-4:]
    exact = bs.explain_loss(*data, method="exact").values
    low, high = bs.explain_loss(*data, method="meta", budget=400).interval()
    assert (low < high).all()
    assert_covers(((low <= exact) & (exact <= high)).mean(axis=1), 0.95)
    overall = bs.explain_global(*data, method="meta", budget=7200, population=False)
    assert (abs(overall.values - exact.mean(axis=0)) < 4 * overall.std).all()
    with pytest.raises(ValueError, match="population=False"):
        bs.explain_global(model, DATA, DATA[:, 0], DATA, method="meta")


@pytest.mark.filterwarnings("error")
def test_convergence_of_a_single_exact_round():
    result = bs.explain_global(model, DATA[:10, :1], DATA[:10, 1], DATA[10:, :1])
    low, high = result.plot.convergence().axes[-1].get_xlim()
    assert low < result.n_evaluations < high
    plt.close("all")


def test_refit_says_that_a_classical_method_has_no_engine():
    result = bs.explain_game(model, 7, method="kernel", budget=40)
    with pytest.raises(ValueError, match="Explain afresh"):
        result.refit(bs.Conjugate(interactions=False))


@pytest.mark.filterwarnings("error")
def test_draws_that_never_move_have_no_rhat():
    known = Posterior.certain(np.ones((3, 1)))
    still = replace(known, scale=1e-34 * np.eye(3)[None], samples=np.ones((2, 50, 3, 1)))
    assert np.isnan(Mixing.of(still).rhat).all()


def test_draws_of_two_results_for_one_row_are_independent():
    first, second = (
        bs.explain(lambda x, bend=bend: model(x) + bend * x[:, 1] ** 2, DATA[0], DATA, budget=400)
        for bend in (0, 0.1)
    )
    correlation = np.corrcoef(first.draws(2000)[:, 0, 0], second.draws(2000)[:, 0, 0])[0, 1]
    assert abs(correlation) < 4 / np.sqrt(2000)
