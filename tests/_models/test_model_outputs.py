"""What a model may return, and what it may not."""

import sys
from collections import namedtuple
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from input_cases import assert_exact, brute_force
from scipy import sparse
from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import bayeshap as bs

CELLS = np.random.default_rng(0).integers(-4, 5, (12, 3)) / 4
ROW = CELLS[:1]


class Tensor:
    """As torch's: one that needs a gradient can't be read until it is detached."""

    def __init__(self, cells, attached=False):
        self.cells, self.attached = cells, attached

    def detach(self):
        return Tensor(self.cells)

    def cpu(self):
        return self

    def double(self):
        return Tensor(self.cells.astype(float), self.attached)

    def numpy(self):
        if self.attached:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad.")
        return self.cells


def score(x):
    return x[:, 0] * x[:, 1] + x[:, 2]


@pytest.mark.parametrize(
    "wrap",
    [
        *(list, pd.Series, pd.DataFrame, pl.Series, pl.DataFrame, jnp.asarray, np.squeeze),
        lambda y: y[:, None],
        lambda y: y.astype(object),
        lambda y: pd.Series(y, dtype="Float64"),
        lambda y: sparse.csr_array(y[:, None]),
        lambda y: Tensor(y.astype("f4"), attached=True),
    ],
)
def test_one_output_in_any_container(wrap):
    result = bs.explain(lambda x: wrap(score(x)), ROW, CELLS, method="exact")
    assert result.values.shape == (1, 3)
    assert_exact(result, brute_force(score, ROW, CELLS))


def test_a_model_of_tensors_gets_tensors(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(from_numpy=Tensor, Tensor=Tensor))
    result = bs.explain(
        lambda t: score(t.numpy()), Tensor(ROW, True), Tensor(CELLS), method="exact"
    )
    assert_exact(result, brute_force(score, ROW, CELLS))


def two(x):
    return np.c_[score(x), 10 * x[:, 1]]


@pytest.mark.parametrize(
    ("wrap", "names"),
    [
        (lambda y: [y[:, :1], y[:, 1:]], ["0", "1"]),
        (lambda y: [y[:, 0], y[:, 1]], ["0", "1"]),
        (lambda y: (y[:, 0], y[:, 1]), ["0", "1"]),
        (list, ["0", "1"]),
        (lambda y: namedtuple("Heads", "up down")(*y.T), ["up", "down"]),
        (lambda y: dict([("up", y[:, 0]), ("down", y[:, 1])][:: 1 if len(y) == 12 else -1]), None),
        (lambda y: SimpleNamespace(logits=y, loss=None), ["0", "1"]),
        (lambda y: {"logits": y, "loss": None}, ["0", "1"]),
        (lambda y: pa.table({"up": y[:, 0], "down": y[:, 1]}), None),
        (lambda y: {"first_class": y[:, 0], "economy": y[:, 1]}, ["first_class", "economy"]),
        (lambda y: pd.DataFrame(y, columns=["cat", "detach"]), ["cat", "detach"]),
        (lambda y: [{"up": a, "down": b} for a, b in y], ["up", "down"]),
        (
            lambda y: [
                sorted(
                    [{"label": "no", "score": a}, {"label": "yes", "score": b}],
                    key=lambda entry: -entry["score"],
                )
                for a, b in y
            ],
            ["no", "yes"],
        ),
    ],
)
def test_structured_answers(wrap, names):
    result = bs.explain(lambda x: wrap(two(x)), ROW, CELLS, method="exact")
    assert_exact(result, bs.explain(two, ROW, CELLS, method="exact").values)
    assert result.output_names == (names or ["up", "down"])


@pytest.mark.parametrize("join", [list, np.array])
def test_square_answers_are_never_read_transposed(join):
    with pytest.raises(ValueError, match=r"column_stack|Transpose"):
        bs.explain(lambda x: join([x[:, 0], 10 * x[:, 1]]), [1.0, 2.0], [0.0, 0.0])
    result = bs.explain(lambda x: join(list(x * [1, 10])), [1.0, 2.0], [0.0, 0.0])
    np.testing.assert_allclose(result.values[0], [[1, 0], [0, 20]])


def test_the_logarithm_makes_a_product_additive():
    result = bs.explain(lambda x: x.prod(axis=1), [1e-30, 5.0], [1.0, 1.0], link="log")
    np.testing.assert_allclose(result.values[0], np.log([1e-30, 5]))
    with pytest.warns(UserWarning, match="clipped"):
        bs.explain(lambda x: x[:, 0], [1.0], [0.0], link="log")


def test_a_model_that_returns_a_view_of_its_input_or_one_buffer():
    buffer = np.empty(100)

    def reusing(x):
        buffer[: len(x)] = score(x)
        return buffer[: len(x)]

    result = bs.explain(reusing, ROW, CELLS, method="exact", batch_size=7)
    assert_exact(result, brute_force(score, ROW, CELLS))
    assert_exact(bs.explain(lambda x: x[:, 1], ROW, CELLS), (ROW - CELLS.mean(0)) * [0, 1, 0])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_many_outputs_by_name_or_position(frame):
    def model(x):
        return frame({"up": score(x), "down": -2 * score(x)})

    expected, both = brute_force(score, ROW, CELLS), bs.explain(model, ROW, CELLS, method="exact")
    assert list(both.output_names) == ["up", "down"]
    assert_exact(both, np.stack([expected, -2 * expected], axis=2))
    for output in ("down", 1, -1, np.int64(1)):
        assert_exact(bs.explain(model, ROW, CELLS, output=output, method="exact"), -2 * expected)
    with pytest.raises(ValueError, match=r"Unknown output 'left'.*'up', 'down'"):
        bs.explain(model, ROW, CELLS, output="left")


@pytest.mark.parametrize(
    ("labels", "output", "column"),
    [([1, 2, 3], 1, 0), (["a", "b", "c"], "c", 2), (["a", "b", "c"], 1, 1), ([1.0, 2.0], 2, 1)],
)
def test_a_class_is_found_by_its_label_before_its_position(labels, output, column):
    model = LogisticRegression().fit(CELLS, np.resize(labels, 12))
    expected = brute_force(lambda x: model.predict_proba(x)[:, column], ROW, CELLS)
    assert_exact(bs.explain(model, ROW, CELLS, output=output, method="exact"), expected)


def test_a_binary_margin_belongs_to_the_second_class_and_equals_the_logit():
    model = LogisticRegression().fit(CELLS, np.resize([0, 1], 12))
    expected = model.coef_ * (ROW - CELLS.mean(axis=0))
    assert_exact(bs.explain(model.decision_function, ROW, CELLS, output=1), expected)
    assert_exact(bs.explain(model, ROW, CELLS, output=1, link="logit"), expected)
    with pytest.raises(ValueError, match="Unknown output 0"):
        bs.explain(model.decision_function, ROW, CELLS, output=0)


def test_columns_that_are_not_classes_are_not_named_as_classes():
    pairwise = SVC(decision_function_shape="ovo").fit(CELLS, np.resize([*"abc"], 12))
    assert list(bs.explain(pairwise.decision_function, ROW, CELLS).output_names) == [*"012"]


def test_a_logit_at_0_or_1_is_clipped_with_a_warning():
    with pytest.warns(UserWarning, match="clipped to 1e-12"):
        result = bs.explain(lambda x: x[:, 0], [1.0], [0.0], link="logit")
    np.testing.assert_allclose(expit(result.values / 2), 1 - 1e-12, rtol=0, atol=1e-15)
    np.testing.assert_allclose(result.values, 2 * np.log(1e12), rtol=1e-5)


def test_a_noisy_model_is_never_exact():
    rng = np.random.default_rng(0)
    result = bs.explain(
        lambda x: score(x) + rng.normal(0, 0.1, len(x)), ROW, CELLS, noisy=True, budget=3000
    )
    assert result.stop_reason[0] == "budget"
    assert (result.std > 0).all()
    assert (abs(result.values - brute_force(score, ROW, CELLS)) < 4.5 * result.std).all()


CLASSIFIER = LinearDiscriminantAnalysis().fit(CELLS, np.resize([1, 2], 12))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (CLASSIFIER.predict, {}, "labels.*predict_proba"),
        (SVC().fit(CELLS, np.resize([1, 2], 12)), {}, "decision_function"),
        (lambda x: np.where(x[:, 0] > 0, "yes", "no"), {}, "labels.*predict_proba"),
        (lambda x: pd.Series(["yes"] * len(x)), {}, "labels.*predict_proba"),
        (lambda x: pd.Series([1] * len(x), dtype="category"), {}, "labels.*predict_proba"),
        (lambda x: score(x)[1:], {}, r"shape \(11,\) for a batch of 12"),
        (lambda x: 1.0, {}, "1.0 for a batch of 12"),
        (lambda x: None, {}, "returned None"),
        (lambda x: x[:, :, None], {}, "flattens"),
        (lambda x: {"hidden": x}, {}, "keys 'hidden'"),
        (lambda x: score(x) + 1j, {}, "real numbers"),
        (lambda x: [None] * len(x), {}, "NaN"),
        (lambda x: np.ma.log(x[:, 0]), {}, "NaN"),
        (lambda x: x[:, : 1 + (len(x) > 1)], {}, "1 outputs for each input, and 2 before"),
        (lambda x: (x, x[:, :, None]), {}, r"tuple of parts.*\(12, 3, 1\)"),
        (lambda x: [{"label": "a", "score": 0.5}] * len(x), {}, "top_k=None"),
        (lambda x: [object()] * len(x), {}, "object for each input"),
        (score, {"link": "log"}, "needs positive"),
        (score, {"link": "logit"}, "needs probabilities"),
        (score, {"link": "probit"}, "link must be one of"),
        (score, {"output": [[0, 1]]}, "a label or a position"),
        (CLASSIFIER, {"output": 0}, "Unknown output 0.*1, 2"),
        (LogisticRegression, {}, "fitted instance"),
        (3, {}, "function of a batch"),
    ],
)
def test_bad_models_are_refused(model, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bs.explain(model, ROW, CELLS, **options)


def test_a_transposed_answer_is_noticed_where_the_only_batch_is_square():
    with pytest.raises(ValueError, match="Transpose"):
        bs.explain(lambda x: two(x).T, ROW, ROW)
    with pytest.raises(ValueError, match="Transpose"):
        bs.explain_game(lambda s: np.array([s[:, 0], 10 * s[:, 0]]), 1, budget=2)
    np.testing.assert_array_equal(bs.explain(two, ROW, ROW).predictions, two(ROW))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda y: [y.argmax(axis=1), y],
        lambda y: {"predicted_label": y.argmax(axis=1), "score": y[:, 0]},
        lambda y: [{"cluster_id": int(a > b), "score": a} for a, b in y],
        lambda y: {"score": y[:, 0], "states": [y, y[:1].T]},
    ],
)
def test_labels_and_ragged_parts_beside_scores_are_refused(wrap):
    with pytest.raises(ValueError, match="Wrap it in a function"):
        bs.explain(lambda x: wrap(two(x)), ROW, CELLS)


def test_the_one_text_among_numbers_is_the_one_that_is_named():
    with pytest.raises(ValueError, match="'timed out'"):
        bs.explain(lambda x: [*score(x)[1:], "timed out"], ROW, CELLS)
