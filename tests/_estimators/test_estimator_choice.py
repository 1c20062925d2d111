import re

import numpy as np
import pytest
from truth import Counted

import bayeshap as bs

X = np.random.default_rng(0).normal(size=(200, 9))
OPTIONS = [
    {},
    {"until": bs.Width(relative=0.01)},
    {"noisy": True},
    {"method": "kernel"},
    {"method": "permutation", "antithetic": False},
    {"method": "owen"},
]


def model(x):
    return np.tanh(x.sum(axis=1)) + x[:, 0] * x[:, -1]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("explain", [bs.explain, bs.explain_loss, bs.explain_global])
def test_every_budget_works_from_the_least_that_is_named(explain, options):
    for d, n_background in ((1, 3), (2, 1), (3, 2), (9, 1), (9, 5), (4, 30), (9, 150)):
        rows = X[: 8 if explain is bs.explain_global else 1, :d]
        labels = () if explain is bs.explain else (model(rows) + 0.5,)
        rest = (rows, *labels, X[-n_background:, :d])
        with pytest.raises(ValueError, match="least that works") as refusal:
            explain(model, *rest, budget=0, **options)
        least = int(re.search(r"works is budget=(\d+)", str(refusal.value))[1])
        with pytest.raises(ValueError, match=f"works is budget={least}\\b"):
            explain(model, *rest, budget=least - 1, **options)
        for budget in (least, least + 1, 3 * least // 2, 4 * least):
            counted = Counted(model)
            result = explain(counted, *rest, budget=budget, **options)
            assert sum(counted.sizes) == np.sum(result.n_evaluations) <= budget
            assert np.isfinite([result.values, result.std]).all()


@pytest.mark.filterwarnings("ignore:The budget ran out")
@pytest.mark.parametrize("options", [{"method": "owen"}, {"noisy": True}], ids=str)
def test_the_default_budget_pays_for_a_first_round_of_many_features(options):
    row = np.linspace(0, 0.01, 150)
    result = bs.explain_loss(model, row, 0.5, -row, until=bs.Width(absolute=10), **options)
    assert np.isfinite(result.values).all()
