"""Reason codes: what is listed, and how sure the list is said to be."""

import numpy as np
import pandas as pd
import pytest
from plot_cases import table, unfinished
from scipy.stats import binom

import bayeshap as bs

X = pd.DataFrame(
    [[4, 3, 2, -9], [1, -1, -2, 0], [-1, -1, -1, -1], [5, 2, 2, 1]],
    ["Ann", "Bo", "Cy", "Di"],
    ["debt", "age", "arrears", "income"],
    float,
)


@pytest.fixture(scope="module")
def exact():
    return bs.explain(lambda x: x.sum(axis=1), X, 0 * X[:1])


def lists(reasons):
    return reasons.groupby("row")["feature"].agg(list).to_dict()


def test_only_what_raises_the_output_is_a_reason(exact):
    reasons = exact.reasons(2, text={"debt": "Too much debt"})
    assert lists(reasons) == {"Ann": ["debt", "age"], "Bo": ["debt"], "Di": ["debt", "age"]}
    assert reasons["reason"].tolist()[:2] == ["Too much debt", "age"]
    assert reasons["prediction"].tolist() == pytest.approx([0, 0, -2, 10, 10])
    assert reasons["state"].tolist() == ["settled"] * 3 + ["tied"] * 2
    assert reasons["p_top"].tolist() == [1, 1, 1, 1, 0.5]
    assert "No reason in row Cy" in str(reasons)
    assert "No reason" in str(exact[2].reasons())


def test_an_excluded_feature_gives_up_its_place(exact):
    reasons = exact.reasons(2, exclude="age")
    assert lists(reasons)["Ann"] == lists(reasons)["Di"] == ["debt", "arrears"]
    assert set(reasons["state"]) == {"settled"}
    for options in ({"exclude": ["Age"]}, {"text": {"Age": "Too young"}}):
        with pytest.raises(ValueError, match="'Age'"):
            exact.reasons(**options)


def test_a_wording_may_be_a_function_of_the_cell(exact):
    reasons = exact.reasons(1, text={"debt": lambda debt: f"A debt of {debt:g}"})
    assert reasons["reason"].tolist() == ["A debt of 4", "A debt of 1", "A debt of 5"]
    assert reasons["data"].tolist() == [4, 1, 5]
    with pytest.raises(TypeError, match=r"must return a string, and gave None for the cell 4"):
        exact.reasons(text={"debt": lambda debt: None})
    with pytest.raises(ZeroDivisionError, match=r"text\['debt'\], given the cell 4"):
        exact.reasons(text={"debt": lambda debt: 1 // 0})
    with pytest.raises(TypeError, match="Give a string"):
        bs.explain_game(lambda s: s.sum(axis=1), 2).reasons(text={"x0": str})


def test_an_unfinished_row_keeps_a_line():
    reasons = unfinished(table(), 1).reasons(2).query("row == 1")
    assert reasons["state"].tolist() == ["cut short"] * 2
    assert reasons["output"].tolist() == ["no", "yes"]
    assert reasons["feature"].isna().all()
    assert "none yet" in str(unfinished(table(), 1).reasons(2))


def test_each_row_names_its_target():
    both = bs.explain(lambda x: np.c_[x["debt"], -x["debt"]], X, 0 * X[:1], target=[0, 0, 1, 0])
    assert both.reasons()["output"].tolist() == ["0", "0", "1", "0"]


@pytest.mark.filterwarnings("ignore:The budget ran out")
def test_states_follow_the_rule_and_settled_lists_are_right():
    rng = np.random.default_rng(0)
    rows, background = rng.normal(size=(40, 5)), rng.normal(size=(150, 5))

    def model(x):
        return np.tanh(x.sum(axis=1) + x[:, 0] * x[:, 1])

    truth = bs.explain(model, rows, background, method="exact").reasons(2)
    result = bs.explain(model, rows, background, until=bs.TopK(2, by="positive"), budget=700)
    reasons = result.reasons(2)
    states = reasons.groupby("row")["state"].first()
    full = reasons.groupby("row").size() == 2
    assert set(states[full & (result.stop_reason[states.index] == "budget")]) == {"cut short"}
    settled = states.index[states == "settled"]
    wrong = sum(set(lists(reasons)[row]) != set(lists(truth).get(row, ())) for row in settled)
    assert len(settled) >= 10
    assert wrong <= binom.isf(0.01, len(settled), 0.01)


def test_an_ensemble_gives_the_chance_that_one_more_member_agrees():
    rng, centre = np.random.default_rng(0), np.array([3, 1.1, 1, -2])
    members = [lambda x, w=w: x @ w for w in centre + 0.2 * rng.normal(size=(200, 4))]
    result = bs.explain(bs.Ensemble(members), np.ones((1, 4)), np.zeros((1, 4)))
    reasons = result.reasons(2)
    chance = 0.638  # that N(0.1, 2 * 0.2**2) is above zero
    assert reasons["p_top"].tolist() == pytest.approx([1, chance], abs=3 * 0.5 / 200**0.5)
    assert set(reasons["state"]) == {"tied"}
    assert set(result.reasons(3)["state"]) == {"settled"}
