"""Several outputs, one output for each row, and arrays whose slices are the features."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression

import bayeshap as bs

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60, 4)), columns=[*"abcd"], index=range(100, 160))
Y = pd.Series(np.array([*"xyz"])[np.digitize(X.a + X.b * X.c, [-0.5, 0.5])], X.index)
MODEL = LogisticRegression().fit(X, Y)
SERIES = RNG.normal(size=(7, 5, 3))


def picked(whole, labels):
    places = [whole.output_names.index(label) for label in labels]
    return whole.values[np.arange(len(labels)), :, places]


def test_a_list_of_outputs_keeps_its_order(tmp_path):
    whole = bs.explain(MODEL, X[:2], X[:6], method="exact")
    bs.explain(MODEL, X[:2], X[:6], output=["z", "x"], budget=60).save(tmp_path / "two")
    result = bs.load(tmp_path / "two").refine(MODEL, budget=500)
    assert result.output_names == ["z", "x"]
    np.testing.assert_allclose(result.values, whole.values[..., [2, 0]], atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"fixed": ["d"]}, {"link": "margin"}])
def test_each_row_is_explained_for_its_own_target(options):
    whole = bs.explain(MODEL, X[:5], X[:6], method="exact", **options)
    explainer = bs.Explainer(MODEL, X[:6], **options)
    for target, labels in ((Y[:5][::-1], Y[:5]), ("predicted", MODEL.predict(X[:5]))):
        assert len(set(labels)) > 1
        result = explainer.explain(X[:5], target=target, method="exact")
        np.testing.assert_allclose(result.values, picked(whole, labels), atol=1e-12)
        np.testing.assert_allclose(result.values.sum(1), result.predictions - result.base_values)
        assert [row.output_names[0] for row in result] == result.settings["target"] == list(labels)


@pytest.mark.parametrize("options", [{}, {"fixed": ["d"]}, {"target": [0, 1]}])
def test_finding_the_targets_costs_nothing_more(options, tmp_path):
    asked = []

    def model(batch):
        asked.append(len(batch))
        return MODEL.predict_proba(batch)

    options = {"target": "predicted", "method": "exact", "checkpoint": tmp_path / "run", **options}
    result = bs.explain(model, X[:2], X[2:8], **options)
    with_target = sum(asked)
    np.testing.assert_array_equal(bs.explain(model, X[:2], X[2:8], **options).values, result.values)
    asked.clear()
    bs.explain(model, X[:2], X[2:8], **{**options, "target": None, "checkpoint": None})
    assert with_target == sum(asked)


def test_a_texts_predicted_target_keeps_to_the_budget_and_the_rounds():
    asked = []

    def model(texts):
        asked.append(len(texts))
        return np.array([[1, len(text) ** 2] for text in texts])

    text = "a bb c dd e ff g hh i"
    result = bs.explain_text(model, text, target="predicted", budget=40, rounds=3, batch_size=99)
    assert result.output_names == ["1"]
    assert sum(asked) == result.n_evaluations <= 40
    assert len(asked) <= 3


def test_an_ensembles_target_is_the_one_that_its_mean_predicts():
    members = [MODEL, LogisticRegression(C=0.01).fit(X[::2], Y[::2])]
    chances = np.mean([member.predict_proba(X[:6]) for member in members], axis=0)
    labels = MODEL.classes_[chances.argmax(axis=1)]
    whole = bs.explain(bs.Ensemble(members), X[:6], X[:4], method="exact")
    result = bs.explain(bs.Ensemble(members), X[:6], X[:4], method="exact", target="predicted")
    np.testing.assert_allclose(result.values, picked(whole, labels), atol=1e-12)


@pytest.mark.parametrize("link", [None, "margin"])
def test_interactions_follow_the_target(link):
    model = LGBMClassifier(n_estimators=3, min_child_samples=5, verbose=-1).fit(X, Y)
    options = {"order": 2, "link": link, "method": "exact"}
    whole = bs.explain(model, X[:2], X[:4], **options).interactions.values
    found = bs.explain(model, X[:2], X[:4], target=["z", "x"], **options).interactions.values
    np.testing.assert_allclose(found, whole[[0, 1], ..., [2, 0]], atol=1e-12)


def test_targets_survive_files_slices_and_refine(tmp_path):
    expected = picked(bs.explain(MODEL, X[:4], X[:6], method="exact"), "xzyx")
    rough = bs.explain(MODEL, X[:4], X[:6], target=[*"xzyx"], budget=60)
    rough.save(tmp_path / "whole")
    rough.save(tmp_path / "answer", evidence=False)
    assert bs.load(tmp_path / "answer")[1].output_names == ["z"]
    for kept in (bs.load(tmp_path / "whole"), pickle.loads(pickle.dumps(rough))):
        np.testing.assert_allclose(kept[1:].refine(MODEL, budget=500).values, expected[1:])


@pytest.mark.parametrize("two", [LogisticRegression(), LGBMClassifier(n_estimators=3, verbose=-1)])
def test_the_target_of_a_binary_margin_sets_its_sign(two):
    two.fit(X, Y == "z")
    margin = bs.explain(two, X[:2], X[:6], link="margin").values
    result = bs.explain(two, X[:2], X[:6], link="margin", target=[False, True])
    np.testing.assert_allclose(result.values, margin * [[-1], [1]], atol=1e-12)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (MODEL, {"target": ["x"]}, "one label for each"),
        (MODEL, {"target": ["x", "w"]}, "Unknown output 'w'"),
        (MODEL, {"target": "predicted", "output": "x"}, "Pass one of them"),
        (MODEL, {"output": ["x", 0]}, "twice"),
        (MODEL, {"output": []}, "at least one"),
        (lambda t: t.a, {"target": "predicted"}, "only one"),
    ],
)
def test_bad_targets_are_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        bs.explain(model, X[:2], X[:6], **options)


def squares(batch):
    assert batch.shape[1:] == (5, 3)
    return (batch**2).sum(axis=(1, 2))


@pytest.mark.parametrize(("axis", "summed"), [(1, 2), (-1, 1), ((1, 2), ())])
def test_the_slices_along_an_axis_are_the_features(axis, summed):
    result = bs.explain(squares, SERIES[:2], SERIES[2:], axis=axis)
    gain = SERIES[:2] ** 2 - (SERIES[2:] ** 2).mean(axis=0)
    lower, upper = result.interval(0.9999)
    expected = gain.sum(axis=summed).reshape(2, -1)
    assert ((lower - 1e-9 <= expected) & (expected <= upper + 1e-9)).all()
    np.testing.assert_array_equal(result.data, SERIES[:2])
    plt.close(result.plot.series())


def test_slices_are_named_grouped_saved_and_explained_again(tmp_path):
    names = {"feature_names": ["heat", "wind", "rain"], "groups": {"air": ["heat", "wind"]}}
    explainer = bs.Explainer(squares, np.zeros((5, 3)), axis=2, **names)
    for row in (0, 1):
        explainer.explain(SERIES[row : row + 1]).save(tmp_path / "row")
        result = bs.load(tmp_path / "row").refine(squares, background=np.zeros((5, 3)))
        assert result.feature_names == ["air", "rain"]
        by_sensor = (SERIES[row] ** 2).sum(axis=0)
        np.testing.assert_allclose(result.values[0], [by_sensor[:2].sum(), by_sensor[2]])


def test_your_own_removal_gets_a_mask_of_the_batchs_shape():
    def zeros(inputs, keep, rng):
        return np.where(keep, inputs, 0)

    result = bs.explain(squares, SERIES[0], np.zeros((1, 5, 3)), axis=2, removal=zeros, budget=100)
    np.testing.assert_allclose(result.values[0], (SERIES[0] ** 2).sum(axis=0))


def test_the_plot_along_time_has_a_bar_for_each_step():
    result = bs.explain(squares, SERIES[0], SERIES[2:], axis=1, fixed=[0])
    figure = result.plot.series()
    bars = figure.axes[1].patches
    np.testing.assert_allclose([bar.get_center()[0] for bar in bars], [1, 2, 3, 4])
    np.testing.assert_allclose([bar.get_height() for bar in bars], result.values[0])
    plt.close(figure)


@pytest.mark.parametrize(
    ("background", "axis", "message"),
    [(SERIES, None, "axis="), (SERIES, 0, "holds the rows"), (SERIES[:, :4], 1, "must have shape")],
)
def test_bad_axes_are_refused(background, axis, message):
    with pytest.raises(ValueError, match=message):
        bs.explain(squares, SERIES[:1], background, axis=axis)


def test_time_steps_are_ticked_at_whole_numbers():
    short = SERIES[:, :3]
    figure = bs.explain(lambda x: x.sum(axis=(1, 2)), short[:1], short, axis=1).plot.series()
    assert not (figure.axes[1].get_xticks() % 1).any()
    plt.close(figure)
