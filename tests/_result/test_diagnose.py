import re
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from plot_cases import altered, as_if_from_a_network, game, play, sampled, table, unfinished

import bayeshap as bs
from bayeshap._result.report.opening import assurance
from bayeshap._run import held_out as checks


def said(found):
    return " ".join([found.verdict, *found.findings, *found.advice])


def with_fit(result, **changes):
    return altered(result, fit=replace(result._record.runs[0].fit, **changes))


def test_a_met_rule_is_trusted_with_no_word_of_r_hat():
    found = bs.explain_game(play, 12, until=bs.Width(relative=0.2)).diagnose()
    assert found.trustworthy
    assert found.settled
    assert found.sources == {"coalitions": 1.0}
    assert "R-hat" not in said(found)


def test_only_a_model_is_said_to_change_with_training():
    assert "trained again" not in said(game().diagnose()) + str(game())
    assert "trained again: for that, pass refits=" in said(table().diagnose())


def test_a_spent_budget_is_not_settled_and_the_advice_settles_it():
    rule = bs.Width(relative=0.002)
    with pytest.warns(UserWarning, match="budget ran out"):
        found = bs.explain_game(play, 10, budget=100, until=rule).diagnose()
    assert not found.settled
    budget = int(re.search(r"budget=([\d_]+)", said(found))[1])
    assert bs.explain_game(play, 10, budget=budget, until=rule).diagnose().settled


@pytest.mark.parametrize(
    ("source", "words"),
    [("background rows", "background rows not tried"), ("data rows", "pass more data rows")],
)
def test_the_largest_source_of_error_is_named(source, words):
    found = with_fit(game(), sources={"coalitions": 1.0, source: 3.0}).diagnose()
    assert list(found.sources.items()) == [(source, 0.75), ("coalitions", 0.25)]
    assert words in said(found)


def test_good_mixing_is_not_offered_as_proof():
    found = sampled(game()).diagnose()
    assert "NUTS mixed" in said(found)
    assert "says nothing of whether enough coalitions" in said(found)


def jumped(result):
    *earlier, last = result._record.runs[0].history
    before = replace(last, spent=last.spent // 2, mean=last.mean + 10 * last.spread, trusted=True)
    return altered(result, history=(*earlier, before, last))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: sampled(game(), apart=2), "did not mix"),
        (lambda: sampled(game(), divergences=2), "2 divergences"),
        (lambda: with_fit(game(), trusted=False), "too little evidence"),
        (lambda: with_fit(game(), cautions=("Mind the gap.",)), "Mind the gap."),
        (lambda: jumped(game()), "earlier round"),
        (lambda: unfinished(table(), 2), "before its first round in row 2"),
        (lambda: unfinished(game()), "before its first round"),
    ],
)
def test_a_fault_comes_first_with_its_remedy(make, words):
    found = make().diagnose()
    assert not found.trustworthy
    assert found.findings[0].startswith("FAILED")
    assert words in found.findings[0]
    assert "Nothing more" not in found.advice[0]


def test_an_overconfident_regression_fails(monkeypatch):
    check = checks.held_out(game()._record, 0)
    monkeypatch.setattr(checks, "held_out", lambda *_: replace(check, sd=check.sd / 50))
    assert "FAILED: Held out" in said(game().diagnose())


def test_a_prior_and_a_network_are_owned_up_to():
    assert "your prior" in said(game().refit(bs.Conjugate(prior_scale=0.1)).diagnose())
    found = as_if_from_a_network(game()).diagnose()
    assert "network" in said(found)
    assert not found.settled


def test_the_html_escapes_the_users_text():
    html = with_fit(game(), cautions=("<script>",)).diagnose()._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_model_with_no_effect_gives_no_nan():
    assert not re.search(r"\bnan\b", repr(game(0.0).diagnose()))


def test_the_rule_that_waits_for_more_data_is_put_in_words():
    rows = np.random.default_rng(0).normal(size=(40, 3))
    result = bs.explain_global(lambda x: x[:, 0], rows, rows.sum(axis=1), rows, loss="squared")
    figure = result.plot.convergence()
    titles = [ax.get_title(loc) for ax in figure.axes for loc in ("left", "center")]
    plt.close(figure)
    until = dict(assurance(result._record, np.arange(1))["audit_record"])["until"]
    for text in (said(result.diagnose()), str(result.summary()), " ".join(titles), until):
        assert "or until only more data would help" in " ".join(text.split())
        assert "LimitedByData" not in text
    assert result.settings["until"]["second"]["type"] == "LimitedByData"


def test_a_tiny_share_does_not_read_as_none_and_one_value_is_singular():
    slopes = np.arange(1, 11) / 10
    members = [lambda s, k=k: np.sqrt(1 + s @ slopes) + k * s[:, 0] for k in (-9, 0, 9)]
    text = said(bs.explain_game(bs.Ensemble(members), 10, budget=300).diagnose())
    assert "with under 1%" in text
    assert "by at most 1%" in text
    assert "1 of the 10 estimated values has an interval" in text


def test_a_target_is_not_said_to_have_an_error():
    result = bs.explain(lambda x: x, np.eye(2), np.zeros((1, 2)), target=[0, 1])
    assert said(result.diagnose()).count("own target") == 1
    assert "any error in that" not in said(result.diagnose())
