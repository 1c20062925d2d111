"""With `refits=`, the answer stays the deployed model's, and its refits follow it everywhere."""

import pickle

import joblib
import numpy as np
import pytest
from run_cases import TRAIN, Counted, assert_same, score
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import bayeshap as bs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
X, ROWS = TRAIN[:, :7], TRAIN[:2, :7]
Y = np.where(X[:, 0] + X[:, 1] * X[:, 2] > 0, "bad", "good")
RULE = bs.Width(relative=0.3)


def functions():
    return bs.Ensemble(Counted(lambda x, c=c: score(c * x)) for c in (0.7, 0.9, 1.2))


def explain(model=score, **options):
    return bs.explain(model, ROWS, X, **{"until": RULE, **options})


@pytest.fixture(scope="module")
def result():
    return explain(refits=functions())


@pytest.fixture(scope="module")
def boosted():
    model = GradientBoostingClassifier(n_estimators=8, max_depth=2, random_state=0).fit(X, Y)
    return model, bs.Ensemble.bootstrap(model, X, Y, n=3)


def test_a_black_box_keeps_its_own_answer(result):
    assert_same(result, alone := explain())
    assert alone.refits is None
    assert result.members is None
    exact = bs.explain(functions(), ROWS, X, method="exact").members
    assert np.abs(result.refits.members - exact).mean() < 0.5 * exact.std(axis=0, ddof=1).mean()


@pytest.mark.parametrize(
    "options",
    [{"link": "margin"}, {"output": "bad"}, {"target": "predicted", "link": "margin"}],
    ids=["exact", "compiled", "targets"],
)
def test_a_model_that_is_read_keeps_its_own_answer(boosted, options):
    model, refits = boosted
    found = bs.explain(model, ROWS, X, refits=refits, **options)
    assert_same(found, bs.explain(model, ROWS, X, **options))
    if "target" in options:  # the refits are explained for the class that the model predicted
        options = options | {"target": model.predict(ROWS)}
    np.testing.assert_array_equal(
        found.refits.members, bs.explain(refits, ROWS, X, **options).members
    )


def test_they_follow_slices_joins_files_and_pickles(result, tmp_path):
    members = result.refits.members
    np.testing.assert_array_equal(result[1].refits.members, members[:, 1])
    np.testing.assert_array_equal(result[:, "x2"].refits.members, members[:, :, 2])
    joined = bs.concat([result[1:], result[:1]])
    np.testing.assert_array_equal(joined.refits.members, members[:, ::-1])
    result.save(tmp_path / "whole")
    result.save(tmp_path / "bare", evidence=False)
    for copy in (*map(bs.load, tmp_path.iterdir()), pickle.loads(pickle.dumps(result))):
        np.testing.assert_array_equal(copy.refits.members, members)


def test_refine_keeps_them_goes_on_with_them_or_adds_them(result, tmp_path):
    result.save(tmp_path / "file")
    loaded, tighter = bs.load(tmp_path / "file"), bs.Width(relative=0.1)
    alone = explain().refine(score, until=tighter)
    kept, both = (loaded.refine(score, until=tighter, refits=r) for r in (None, functions()))
    assert_same(kept, alone)
    assert_same(both, alone)
    assert_same(kept.refits, result.refits)
    assert (both.refits.n_evaluations >= result.refits.n_evaluations).all()
    assert "Width(relative=0.1)" in str(both.refits)
    assert_same(explain().refine(score, refits=functions()).refits, result.refits)
    with pytest.raises(ValueError, match="same Ensemble"):
        result.refine(score, refits=bs.Ensemble(functions()[:2]))


def test_a_refits_error_loses_nothing(result, tmp_path):
    broken, rest = functions(), functions()
    broken[2].fails_at, broken[2].error = 3, OSError("gone")
    with pytest.raises(OSError, match="refit 2") as caught:
        explain(refits=broken, checkpoint=tmp_path / "file")
    partial = caught.value.partial_result
    assert_same(partial, result)
    assert_same(partial.refine(score, refits=functions()).refits, result.refits)
    assert_same(explain(refits=rest, checkpoint=tmp_path / "file").refits, result.refits)
    assert rest[0].inputs < result.refits.n_evaluations.sum() / 3
    with pytest.raises(ValueError, match="another model"):
        explain(refits=bs.Ensemble(functions()[::-1]), checkpoint=tmp_path / "file")


def test_ctrl_c_before_any_refit_keeps_the_models_values(result):
    refits = functions()
    refits[0].fails_at = 1
    with pytest.warns(UserWarning, match=r"no values for 2 of 2 rows.*refits=refits"):
        partial = explain(refits=refits)
    assert_same(partial, result)
    assert np.isnan(partial.refits.members).all()
    assert "x0" in str(partial)
    assert_same(partial.refine(score, refits=functions()).refits, result.refits)


def test_an_explainer_on_workers_gives_the_same_and_predicts_the_background_once(result):
    refits = functions()
    explainer = pickle.loads(pickle.dumps(bs.Explainer(score, X)))
    assert explainer.explain(ROWS, until=RULE).refits is None
    explainer = bs.Explainer(score, X, refits=refits)
    explainer.explain(ROWS, until=RULE)
    first = refits[2].inputs
    with joblib.parallel_config(backend="threading"):
        again = explainer.explain(ROWS, until=RULE, n_jobs=2)
    assert_same(again, result)
    assert_same(again.refits, result.refits)
    assert refits[2].inputs - first < first - len(X) / 2


def test_each_refit_may_spend_the_budget():
    refits = functions()
    found = explain(refits=refits, until=None, budget=300)
    assert_same(found, explain(until=None, budget=300))
    assert np.isfinite(found.refits.members).all()
    assert max(member.inputs for member in refits) <= 300 * len(ROWS)


def test_what_is_no_refit_of_the_model_is_refused(boosted):
    model, refits = boosted
    with pytest.raises(TypeError, match=r"Ensemble\.bootstrap"):
        bs.explain(model, ROWS, X, refits=list(refits))
    with pytest.raises(TypeError, match="itself an Ensemble"):
        bs.explain(refits, ROWS, X, refits=refits)
    other = LogisticRegression().fit(X, Y == "bad")
    with pytest.raises(ValueError, match=r"outputs .*True.* refit 0 has .*good"):
        bs.explain(other, ROWS, X, link="margin", refits=refits)


@pytest.mark.parametrize("changes", [{}, {"until": RULE}], ids=["as it was", "the same rule"])
def test_other_refits_are_refused_where_nothing_is_left_to_do(result, boosted, changes):
    with pytest.raises(ValueError, match="not the model that was explained"):
        result.refine(score, refits=bs.Ensemble(functions()[::-1]), **changes)
    assert_same(result.refine(score, refits=functions(), **changes).refits, result.refits)
    model, refits = boosted
    exact = bs.explain(model, ROWS, X, link="margin", refits=refits)
    with pytest.raises(ValueError, match="not the model that was explained"):
        exact.refine(model, refits=bs.Ensemble(refits[::-1]), **changes)
    assert_same(exact.refine(model, refits=refits, **changes).refits, exact.refits)


def test_the_audit_record_tells_refits_apart(result):
    other = explain(refits=bs.Ensemble(functions()[:2]))
    assert (result.settings["refits"]["count"], other.settings["refits"]["count"]) == (3, 2)
    assert result[0].settings["refits"] == result.settings["refits"]
    assert other.settings["refits"]["digest"] != result.settings["refits"]["digest"]
    with pytest.raises(ValueError, match="different numbers of refits"):
        bs.concat([result, other])


def test_a_loss_gets_them_by_refine_as_its_summary_says():
    def loss(model):
        return bs.explain_loss(model, ROWS, [0.5, -0.5], X[:1], loss="squared", method="exact")

    assert "(model, X, y) to refine" in " ".join(str(loss(score)).split())
    found = loss(score).refine(score, refits=functions())
    np.testing.assert_allclose(found.refits.members, [loss(each).values for each in functions()])


def test_a_generation_takes_none():
    def scoring(prompts, answer):
        return [-1 / len(prompt) for prompt in prompts]

    cited = bs.explain_generation(scoring, ["One.", "Two."], "Why?", answer="So.")
    with pytest.raises(TypeError, match="takes no refits"):
        cited.refine(scoring, refits=functions())
