"""Tables that can be read but are probably not meant, and new rows for a known background."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from input_cases import PANDAS, POLARS, fingerprint
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

import bayeshap as bs
from bayeshap._tables.read import read_table

X = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=["c", "a", "b"])


def size(batch):
    return np.zeros(batch.shape[0])


def batch_of(table):
    n = table.n_background
    keep = np.arange(2 * n)[:, None] < np.full(len(table.columns), n)
    return table.assemble([table.mix(0, np.tile(np.arange(n), 2), keep)])


@pytest.mark.parametrize("text", [object, "string", "category", "str"])
@pytest.mark.parametrize("number", [object, "int64", "Int64", "category", "float64"])
def test_text_beside_numbers_is_refused_either_way(text, number):
    words = pd.DataFrame({"zone": pd.Series(["11", "22"], dtype=text)})
    numbers = pd.DataFrame({"zone": pd.Series([22, 33], dtype=number)})
    for pair in ((words, numbers), (numbers, words), ({"zone": 22}, words), (["22"], numbers)):
        with pytest.raises(ValueError, match="'zone'"):
            bs.explain(size, *pair)


def test_text_beside_numbers_in_arrays_and_mixed_columns():
    words = np.array([["11"], ["22"]], object)
    for rows in ([[22]], [["11"], [22]]):
        for pair in ((np.array(rows, object), words), (words, np.array(rows, object))):
            with pytest.raises(ValueError, match="text in one table and numbers in the other"):
                bs.explain(size, *pair)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_category_that_differs_by_case_or_spaces(make):
    explainer = bs.Explainer(size, make({"job": ["Head cook", "nurse"]}))
    for job in ("head cook", "nurse "):
        with pytest.warns(UserWarning, match=f"{job!r} in X.*case or spaces"):
            explainer.explain(make({"job": [job]}))
    with warnings.catch_warnings(action="error"):
        explainer.explain(make({"job": ["clerk", "nurse"]}))


def test_two_column_orders():
    other = X[sorted(X.columns)]
    with pytest.warns(UserWarning, match="different orders"):
        bs.explain(size, X[:1], other)
    y = X.c + 2 * X.a
    for fit in (sm.OLS(y, X).fit(), smf.ols("y ~ a + c + b", X.assign(y=y)).fit()):
        with warnings.catch_warnings(action="error"):
            result = bs.explain(fit, X[:1], other)
        np.testing.assert_allclose(result.values, (X[:1] - X.mean()) * [1, 2, 0], atol=1e-9)


def test_arrow_rows_leave_a_numpy_background_its_dtypes():
    frame = X.assign(n=range(9), on=True, job=pd.Series(["cook"] * 9, dtype=object))
    arrow = frame[:2].convert_dtypes(dtype_backend="pyarrow")
    arrow.loc[1, ["a", "job"]] = None
    batch = batch_of(read_table(arrow[::-1], frame)[0])
    assert batch.dtypes.equals(frame.dtypes)
    assert np.isnan([batch.a[0], batch.job[0]]).all()
    assert (batch_of(read_table(arrow[X.columns], X.to_numpy())[0]).dtypes == "float64").all()


def test_documents_point_to_explain_text():
    notes = ["late parcel", "kind reply"]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(notes, [0, 1])
    union = make_pipeline(make_union(TfidfVectorizer()), LogisticRegression()).fit(notes, [0, 1])
    for given in (
        (model, pd.Series(notes), notes),
        (union, notes, notes[::-1]),
        (size, notes[:1], notes),
        (size, "a", notes),
        (size, [*notes, "ok"], [*notes, "ok"]),
        (size, pd.Series(notes, name="note"), notes[::-1]),
    ):
        with pytest.raises(TypeError, match="explain_text"):
            bs.explain(*given)
    with pytest.warns(UserWarning, match="explain_text"):
        bs.explain(size, notes, ["", ""])


def test_several_inputs_of_one_dimension():
    users, items = np.arange(6), np.arange(6) % 2
    with pytest.raises(TypeError, match="several inputs"):
        bs.explain(size, [users[:1], items[:1]], [users, items])


def test_text_beside_times_is_refused():
    text = pd.DataFrame({"day": pd.Series(["2020-01-01", "2020-01-02"], dtype=object)})
    with pytest.raises(ValueError, match=r"'day' holds text in one table and times"):
        bs.explain(size, text.apply(pd.to_datetime), text)


@pytest.mark.parametrize("hold", [list, lambda parts: dict(zip("abc", parts, strict=True))])
def test_several_inputs_get_advice_that_works(hold):
    parts = hold([np.ones((4, 2)), np.arange(24.0).reshape(4, 3, 2), np.zeros(4)])
    with pytest.raises(TypeError, match="several inputs") as error:
        bs.explain(size, parts, parts)
    advice, names = str(error.value), {"np": np, "X": parts, "model": lambda inputs: inputs}
    joined = eval(advice[advice.index("np.hstack") : advice.index(" does")], names)
    split = eval(advice[advice.index("lambda") : advice.index(". If")], names)
    np.testing.assert_equal(split(joined), parts)


@pytest.mark.parametrize(
    "table",
    [np.broadcast_to(1.0, (10**4, 5001)), [[0.0] * 1000] * 2_000_001, range(10**9)],
    ids=["features", "cells", "columns"],
)
def test_a_table_past_a_limit_is_refused_before_it_is_copied(table):
    tracemalloc.start()
    try:
        for call in (
            lambda: bs.explain(size, table[:1], table, fixed=[]),
            lambda: bs.Explainer(size, table),
        ):
            with pytest.raises(ValueError, match="more than the limit"):
                call()
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def assert_same_as_afresh(first, rows, background):
    with warnings.catch_warnings(action="ignore"):
        warm = read_table(first, background)[0].with_rows(first).with_rows(rows)
        fresh = read_table(rows, background)[0]
    assert fingerprint(batch_of(warm)) == fingerprint(batch_of(fresh))
    for name in ("rows", "background", "levels"):
        np.testing.assert_array_equal(getattr(warm, name), getattr(fresh, name))
    np.testing.assert_array_equal(warm.row_numbers(slice(None)), fresh.row_numbers(slice(None)))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(
            {name: c.iloc[[0, 1, -1]].reset_index(drop=True) for name, c in PANDAS.items()}
        ),
        pl.DataFrame({name: column[[0, 1, -1]] for name, column in POLARS.items()}),
    ],
)
def test_new_rows_of_every_dtype_give_the_table_of_a_fresh_reading(frame):
    for first, row, stop in ((2, 0, 2), (0, 2, 2), (1, 2, 1), (0, 1, 3)):
        assert_same_as_afresh(frame[first : first + 1], frame[row : row + 1], frame[:stop])


def test_earlier_rows_leave_no_trace():
    background = pd.DataFrame({"n": [1, 2], "job": pd.Categorical(["b", "a"])})
    for row in ({"n": 2, "job": "a"}, {"n": 2.0, "job": "z"}, {"n": None, "job": None}):
        assert_same_as_afresh({"n": 0.5, "job": "new"}, row, background)
