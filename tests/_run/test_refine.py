"""Going on with a result: finished, cut short, or interrupted."""

import json
import pickle
import warnings
from dataclasses import replace

import numpy as np
import pytest
from run_cases import CASES, FRAME, TRAIN, Counted, assert_same, game, gap_of_audit, proba, score

import bayeshap as bs

pytestmark = pytest.mark.filterwarnings("error")
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@every_case
def test_refine_pays_only_for_the_rest_of_the_new_total(case):
    rough, model = case(), Counted(case.model)
    before = rough.values
    fine = rough.refine(model, budget=3 * case.budget)
    assert np.all(fine.n_evaluations <= 3 * case.budget)
    assert np.all(fine.n_evaluations > 2.5 * case.budget)
    assert model.inputs <= np.sum(fine.n_evaluations - rough.n_evaluations)
    assert fine.std.mean() < rough.std.mean()
    np.testing.assert_array_equal(rough.values, before)


@every_case
def test_another_model_is_refused(case):
    with pytest.raises(ValueError, match="not the model that was explained"):
        case().refine(lambda batch: 0.9 * case.model(batch), budget=2 * case.budget)


@every_case
def test_after_an_error_refine_finishes_as_if_unbroken(case):
    whole = Counted(case.model)
    unbroken = case(whole, batch_size=30)
    broken = Counted(case.model, whole.calls - 1, MemoryError("full"))
    with pytest.raises(MemoryError, match="partial_result") as caught:
        case(broken, batch_size=30)
    rest = Counted(case.model)
    assert_same(caught.value.partial_result.refine(rest, batch_size=30), unbroken)
    assert broken.inputs + rest.inputs <= whole.inputs + 4 + case.more_rows


@pytest.mark.parametrize("budgets", [[1024], [300, 1024], [300, 1020, 1024]])
def test_a_budget_that_covers_every_coalition_ends_exact(budgets):
    asked = []

    def logged(s):
        asked.extend(map(bytes, s))
        return game(s)

    result = bs.explain_game(logged, 10, budget=100, method="kernel")
    for budget in budgets:
        result = result.refine(logged, budget=budget)
    assert (result.stop_reason, result.n_evaluations) == ("exact", 1024)
    assert len(asked) - len(set(asked)) <= 2 + 4 * len(budgets)  # repeats, and checks of the model
    np.testing.assert_allclose(result.values, bs.explain_game(game, 10, method="exact").values)


def test_the_check_is_counted():
    model = Counted(game)
    assert CASES["game"](model).refine(model, budget=200).n_evaluations == model.inputs == 200


def test_nothing_is_asked_where_nothing_is_left_to_do():
    model = Counted(game)
    spent, met = CASES["game"](), bs.explain_game(game, 14, until=bs.Width(relative=0.4))
    exact = bs.explain_game(game, 5)
    assert_same(spent.refine(model), spent)
    assert_same(spent.refine(model, budget=123), spent)
    assert_same(met.refine(model), met)
    assert_same(met.refine(model, until=bs.Width(relative=0.5)), met)
    assert_same(exact.refine(model, budget=10**6), exact)
    assert model.calls == 0


def test_a_budget_alone_serves_a_rule_that_was_cut_short():
    with pytest.warns(UserWarning, match=r"refine\(model, budget=") as caught:
        short = bs.explain(score, TRAIN[0], TRAIN, budget=400, until=bs.Width(relative=0.2))
    assert len(caught) == 1
    done = short.refine(score, budget=9000)
    assert done.stop_reason == "met"
    assert done.n_evaluations < 8000


def test_a_budget_alone_is_spent_after_a_rule_that_was_met():
    met = bs.explain(score, TRAIN[0], TRAIN, until=bs.Width(relative=0.5))
    more = met.refine(score, budget=3000)
    assert more.stop_reason == "budget"
    assert 2500 < more.n_evaluations <= 3000
    assert more.settings["until"] is None
    assert more.settings["earlier"][0]["until"] == bs.Width(relative=0.5)


def test_a_rule_alone_is_not_bound_by_a_spent_budget():
    spent = bs.explain_game(game, 30, budget=5000, method="permutation")  # beyond the default one
    widest = np.ptp(spent.interval(), axis=0).max()
    assert spent.refine(game, until=bs.Width(absolute=0.9 * widest)).stop_reason == "met"


def test_a_row_is_refined_alike_in_any_company():
    result = CASES["table"]()
    assert_same(result[1].refine(score, budget=900), result.refine(score, budget=900)[1])


@pytest.mark.parametrize("method", ["bayes", "permutation"])
def test_another_game_with_the_same_ends_is_refused(method):
    weights = np.arange(1, 13)
    result = bs.explain_game(lambda s: s @ weights > 39, 12, budget=300, method=method)
    with pytest.raises(ValueError, match="not the model"):
        result.refine(lambda s: s @ weights[::-1] > 39, budget=600)


def test_another_model_that_agrees_on_every_real_row_is_refused():
    def other(x):
        return score(x) + ~(x[:, None] == TRAIN).all(axis=2).any(axis=1)

    with pytest.raises(ValueError, match="not the model"):
        CASES["table"]().refine(other, budget=900)


def test_rounding_to_float32_is_the_same_model_even_under_a_logit():
    def sharp(x):
        return 1 / (1 + np.exp(-15 * score(x)))

    result = bs.explain(sharp, TRAIN[0], TRAIN, link="logit", budget=400)
    assert result.refine(lambda x: sharp(x).astype("f4"), budget=800).n_evaluations > 700


def test_a_model_in_half_precision_may_be_off_by_its_last_bit():
    result = bs.explain_game(lambda s: (game(s) + 9).astype("f2"), 11, budget=120)
    again = result.refine(lambda s: np.nextafter((game(s) + 9).astype("f2"), 0), budget=200)
    assert again.n_evaluations == 200


@pytest.mark.parametrize("seed", range(5))
def test_noise_is_the_same_model_but_a_shift_is_not(seed):
    rng = np.random.default_rng(seed)

    def noisy(s):
        return game(s) + 0.3 * rng.normal(size=len(s))

    result = bs.explain_game(noisy, 5, budget=300, noisy=True)
    assert result.refine(noisy, budget=600).n_evaluations > 550
    with pytest.raises(ValueError, match="not the model"):
        result.refine(lambda s: noisy(s) + 20, budget=600)


def test_the_background_is_checked():
    case = CASES["frame"]
    result = case()
    same = FRAME[FRAME.columns[::-1]]
    assert np.all(result.refine(case.model, budget=600, background=same).n_evaluations > 500)
    for other in (FRAME[1:], FRAME.assign(a=0.0)):
        with pytest.raises(ValueError, match="not the background"):
            result.refine(case.model, budget=600, background=other)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"budget": 50}, ValueError, "120 evaluations already spent"),
        ({"budget": "many"}, TypeError, "whole number"),
        ({"until": 0.1}, TypeError, "stopping rule"),
        ({"until": bs.Sign(features=["nobody"])}, ValueError, "nobody"),
        ({"background": TRAIN}, ValueError, "without a background"),
        ({"loss": abs}, ValueError, "Leave out loss="),
        ({"n_jobs": 0}, ValueError, "n_jobs"),
    ],
)
def test_bad_options_are_refused_before_any_call(options, error, words):
    with pytest.raises(error, match=words):
        CASES["kernel"]().refine(Counted(game, 1, AssertionError), **options)


def test_ctrl_c_returns_the_result_so_far_with_one_warning():
    whole = Counted(proba)
    options = {"X": TRAIN[:4], "background": TRAIN, "until": bs.Width(relative=0.3)}
    unbroken = bs.explain(whole, **options)
    with pytest.warns(UserWarning, match="interrupted with . of 4 rows unfinished") as caught:
        partial = bs.explain(Counted(proba, whole.calls // 2 + 2), **options)
    assert len(caught) == 1
    assert (partial.stop_reason[0], partial.stop_reason[3]) == ("met", "interrupted")
    assert np.isnan(partial.values[3]).all()
    assert_same(partial[0], unbroken[0])
    assert "interrupted" in str(partial.summary())
    assert_same(partial.refine(proba), unbroken)
    assert np.isfinite(partial.refine(proba, budget=5000).values).all()
    with pytest.warns(UserWarning, match="interrupted"):
        assert np.isnan(partial.refit(bs.Conjugate(interactions=False)).values[3]).all()


def test_ctrl_c_in_the_first_round_is_raised_and_keeps_its_batches():
    with pytest.raises(KeyboardInterrupt) as caught:
        bs.explain_game(Counted(game, 10), 10, method="exact", batch_size=100)
    partial, rest = caught.value.partial_result, Counted(game)
    with pytest.raises(ValueError, match="not the model"):
        partial.refine(lambda s: game(s) + (s.any(axis=1) != s.all(axis=1)))
    assert_same(partial.refine(rest), bs.explain_game(game, 10, method="exact"))
    assert rest.inputs == 1022 - 800 + 4 + 8  # with checks of the model, and repeats


def test_an_interrupted_refine_goes_on_too():
    row = CASES["table"]()[0]
    with pytest.raises(OSError, match="gone") as caught:
        row.refine(Counted(score, 4, OSError("gone")), budget=2000, batch_size=100)
    assert_same(caught.value.partial_result.refine(score), row.refine(score, budget=2000))


def test_settings_are_a_read_only_audit_record():
    with warnings.catch_warnings(action="ignore"):
        settings = CASES["classes"](seed=3, output=1).refine(proba, budget=600).settings
    assert (settings["budget"], settings["seed"], settings["link"]) == (600, 3, "logit")
    assert (settings["output"], settings["version"]) == (1, bs.__version__)
    assert [call["budget"] for call in settings["earlier"]] == [400]
    with pytest.raises(TypeError):
        settings["seed"] = 4


def test_settings_are_json_and_still_hold_the_rule_and_the_engine(tmp_path):
    rule, engine = bs.TopK(2) | bs.Width(relative=0.5), bs.Conjugate(prior_scale=np.ones(11))
    result = CASES["game"](until=rule, engine=engine)
    settings = result.refine(game, budget=150, until=bs.Width(relative=9)).settings
    first = json.loads(json.dumps(dict(settings), allow_nan=False, indent=2))["earlier"][0]
    assert first["until"]["first"]["type"] == "TopK"
    assert first["engine"]["prior_scale"] == [1] * 11
    assert isinstance(settings["until"], bs.Width)
    assert (settings["until"].relative, repr(settings["until"])) == (9, "Width(relative=9.0)")
    assert replace(settings["until"], relative=1) == bs.Width(relative=1)
    assert (settings["until"] & bs.Sign()) == (bs.Width(relative=9) & bs.Sign())
    own = pickle.loads(pickle.dumps(dict(result.settings)))
    assert (rule, engine) == (own["until"], own["engine"])
    again = CASES["game"](until=own["until"], engine=own["engine"])
    again.save(tmp_path / "again")
    assert_same(again, result)
    assert bs.load(tmp_path / "again").settings == result.settings == again.settings


def test_settings_identify_the_model_and_the_background():
    def told(model=score, rows=TRAIN[:1, :3], background=TRAIN[:, :3], **options):
        settings = bs.explain(model, rows, background, **options).settings
        return settings["model"], settings["background"]

    model, background = told()
    assert (model["name"], background["rows"]) == ("run_cases.score", 40)
    assert told(rows=TRAIN[5:7, :3], seed=1) == (model, background)
    assert told(lambda x: 2 * score(x))[0]["digest"] != model["digest"]
    assert told(background=TRAIN[:, 1:4])[1] != background
    assert told(background_weights=np.arange(1, 41))[1] != background
    zero = np.zeros((1, 3))
    assert told(lambda x: x[:, 0], background=zero) != told(lambda x: x[:, 1], background=zero)


@pytest.mark.parametrize("options", [{}, {"fixed": [7]}])
@pytest.mark.parametrize("row", [0, 3, 5])
def test_a_model_that_changed_for_one_explained_row_is_refused(row, options, tmp_path):
    rows = TRAIN[:6] + 0.001

    def before(x):
        return score(x) + 1e6 * (x == rows[1]).all(axis=1)

    def after(x):
        return before(x) + 0.05 * (x == rows[row]).all(axis=1)

    options = {"budget": 300, "checkpoint": tmp_path / "run", **options}
    with warnings.catch_warnings(action="ignore"):
        result = bs.explain(before, rows, TRAIN, **options)
    with pytest.raises(ValueError, match="not the model"):
        result.refine(after, budget=600)
    with pytest.raises(ValueError, match="another model"):
        bs.explain(after, rows, TRAIN, **options)


def test_the_gap_of_a_fairness_audit_is_saved_and_refined(tmp_path):
    gap = gap_of_audit()
    gap.save(tmp_path / "gap")
    finer = bs.load(tmp_path / "gap").refine(score, budget=3000)
    assert_same(finer, gap.refine(score, budget=3000))
    assert finer.std.mean() < gap.std.mean()


@pytest.mark.parametrize("budget", [None, 10**30])
def test_an_exact_answer_beyond_reach_is_refused_at_once(budget):
    with pytest.raises(ValueError, match="more than the limit"):
        bs.explain_game(Counted(game, 1, AssertionError), 60, method="exact", budget=budget)
