"""Arrays, lists and sparse matrices give the values of the definition; bad ones are refused."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from input_cases import BIG, OBJECTS, assert_exact, brute_force, cell_model, objects
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import bayeshap as bs

CELLS = np.array([[1.0, 0, 3], [0, 2, 3], [4, 0, 0], [0, 5, 1], [2, 2, 2]])
FRAME = pd.DataFrame(CELLS, columns=[*"abc"])
ARRAYS = {
    **{name: CELLS.astype(name) for name in ("f2", "f4", "f8", "g", "i1", "u2", "?", "U", "S")},
    "missing": np.where(CELLS == 0, np.nan, CELLS),
    "large integers": CELLS.astype(int) + BIG,
    "units of 1e-9": 1 + CELLS * 1e-9,
    "epoch seconds": 1.7e9 + CELLS,
    "Fortran order": np.asfortranarray(CELLS),
    "dates": CELLS.astype(int).astype("M8[D]"),
    "objects": objects(OBJECTS[:24]).reshape(8, 3),
    "one feature": CELLS[:, :1],
}


def curved(x):
    x = np.asarray(x, float)
    return np.sin(x[:, 0] * x[:, 1]) + x[:, 0] * x[:, 2]


@pytest.mark.parametrize("name", ARRAYS)
def test_arrays_keep_their_dtype(name):
    cells = ARRAYS[name]
    result = bs.explain(cell_model, cells[:2], cells, method="exact")
    assert_exact(result, brute_force(cell_model, cells[:2], cells))


@pytest.mark.parametrize(
    ("row", "background", "dtype"),
    [
        (np.array([0.5, 1.5, 2.5]), CELLS.astype(int), "f8"),
        (np.array([1, 2, 3]), CELLS.astype("f4"), "f4"),
        (np.float32([0.1, 2, 3]), np.zeros(3, int), "f4"),
        ([0.5, 2, 3], CELLS.astype("f4"), "f4"),
        ([[0.1, 2, 3]], CELLS.astype("f4"), "f8"),
        ([BIG + 1, 2.0, 3], CELLS.astype(int), "i8"),
        (np.array([-1, 2, 3]), CELLS.astype("u8") + BIG, "i8"),
        ((1, None, 3), CELLS, "f8"),
        ([1, 2, 3], CELLS.tolist(), "f8"),
        (["a", 2, None], CELLS.astype(object), "O"),
        (["abcd", "b", "c"], CELLS.astype("U3"), "U4"),
        (pd.Series([1.0, 2, 3]), CELLS, "f8"),
        (pl.Series([1.0, 2, 3]), CELLS, "f8"),
        (jnp.array([1.0, 2, 3]), jnp.asarray(CELLS), "f4"),
        (CELLS[0].astype(">f8"), CELLS.astype(">f8"), "f8"),
        (CELLS[0], CELLS[1], "f8"),
    ],
)
def test_rows_and_background_meet_in_a_dtype_that_loses_nothing(row, background, dtype):
    own, others = np.atleast_2d(np.array(row, dtype)), np.atleast_2d(np.array(background, dtype))
    result = bs.explain(cell_model, row, background, method="exact")
    assert_exact(result, brute_force(cell_model, own, others))


def test_masked_cells_are_missing():
    masked, missing = np.ma.masked_equal(CELLS.astype(int), 0), ARRAYS["missing"]
    result = bs.explain(cell_model, masked[0], masked, method="exact")
    assert_exact(result, brute_force(cell_model, missing[:1], missing))


@pytest.mark.parametrize("kind", ["csr_matrix", "csc_array", "coo_matrix", "lil_array"])
def test_the_model_gets_the_kind_of_sparse_matrix_that_it_was_given(kind):
    make, cells = getattr(sparse, kind), CELLS.astype("f4")

    def model(batch):
        assert type(batch) is make
        return cell_model(batch)

    expected = brute_force(cell_model, cells[:2], cells)
    for rows, background in ((make(cells[:2]), make(cells)), (cells[:2], make(cells))):
        assert_exact(bs.explain(model, rows, background, method="exact"), expected)
    one = bs.explain(cell_model, sparse.csr_array(cells)[0], cells, method="exact")
    assert_exact(one, expected[:1])


def test_sparse_matrices_in_real_trees_where_a_stored_zero_is_not_an_absent_cell():
    matrix, y = sparse.csr_array(CELLS), np.array([1.0, 5, 2, 9, 4])
    tree = DecisionTreeRegressor(random_state=0).fit(matrix, y)
    expected = brute_force(tree.predict, CELLS[:2], CELLS)
    assert_exact(bs.explain(tree, matrix[:2], matrix, method="exact"), expected)
    matrix.data[matrix.data == 2] = 0
    dense = np.where(CELLS == 0, np.nan, np.where(CELLS == 2, 0, CELLS))
    boosted = XGBRegressor(n_estimators=5, min_child_weight=0, n_jobs=1).fit(matrix, y)
    expected = brute_force(boosted.predict, dense, dense)
    assert_exact(bs.explain(boosted, matrix, matrix, method="exact"), expected)


def test_a_long_sparse_background_is_never_made_dense(monkeypatch):
    background = sparse.random_array((20_000, 400), density=0.002, format="csr", rng=0)
    toarray, sizes = sparse.csr_array.toarray, []
    monkeypatch.setattr(
        sparse.csr_array, "toarray", lambda m: sizes.append(np.prod(m.shape)) or toarray(m)
    )
    groups = {"first": range(200), "second": range(200, 400)}
    result = bs.explain(lambda m: m.sum(axis=1), np.ones(400), background, groups=groups)
    means = background.mean(axis=0).reshape(2, 200).sum(axis=1)
    np.testing.assert_allclose(result.values[0], 200 - means, atol=0.1)
    assert max(sizes) <= 2**21


def test_nothing_to_explain_gives_zeros():
    assert_exact(bs.explain(curved, CELLS[0], CELLS[[0, 0]]), np.zeros((1, 3)))
    wide = np.random.default_rng(0).normal(size=(50, 30))
    constant = bs.explain(lambda x: np.full(len(x), 0.3), wide[0], wide)
    np.testing.assert_allclose(constant.values, 0, atol=1e-15)
    assert constant.stop_reason[0] in ("met", "exact")
    assert constant.n_evaluations[0] < 5000


def test_1200_features():
    rng = np.random.default_rng(0)
    cells, slopes = rng.normal(size=(4, 1200)), rng.normal(size=1200)
    result = bs.explain(lambda x: x @ slopes, cells[0], cells[1:], budget=40_000)
    np.testing.assert_allclose(result.values[0], slopes * (cells[0] - cells[1:].mean(0)), atol=1e-6)


def test_a_sampled_answer_is_the_same_in_any_container_and_batch():
    cells = np.random.default_rng(0).normal(size=(200, 9)) * (np.arange(9) % 4 > 0)

    def model(batch):
        x = np.array(batch.toarray() if sparse.issparse(batch) else batch, float, order="C")
        return np.tanh(x.sum(axis=1)) * x[:, 1]

    alone = bs.explain(model, cells[2], cells, budget=1500)
    assert alone.stop_reason[0] == "budget"
    for make in (np.array, pd.DataFrame, pl.DataFrame, sparse.csr_array, lambda c: c.astype("O")):
        result = bs.explain(model, make(cells[:3]), make(cells), budget=1500, batch_size=333)
        np.testing.assert_allclose(result.values[2], alone.values[0], rtol=0, atol=1e-12)


@pytest.mark.parametrize("make", [np.array, sparse.csr_matrix])
def test_edits_by_the_model_or_the_caller_change_nothing(make):
    def editing(batch):
        answer = cell_model(batch)
        (batch.data if sparse.issparse(batch) else batch)[:] = -1
        return answer

    given = make(CELLS)
    result = bs.explain(editing, given, given, method="exact")
    assert_exact(result, brute_force(cell_model, CELLS, CELLS))
    assert (cell_model(given) == cell_model(CELLS)).all()
    editing(given)
    assert (cell_model(result.data) == cell_model(CELLS)).all()


@pytest.mark.parametrize("make", [np.array, pd.DataFrame, pl.DataFrame, sparse.coo_array])
def test_background_weights(make):
    weights = [3, 0, 1, 0.5, 0]
    result = bs.explain(
        lambda x: curved(x.toarray() if sparse.issparse(x) else x),
        *(make(CELLS[:2]), make(CELLS)),
        background_weights=weights,
        method="exact",
    )
    assert_exact(result, brute_force(curved, CELLS[:2], CELLS, weights))


def test_a_series_of_weights_is_aligned_by_label():
    frame, weights = FRAME.set_axis([*"vwxyz"]), pd.Series([3, 2, 1, 5, 4], [*"vwxyz"])
    expected = brute_force(curved, CELLS[:1], CELLS, weights)
    for given in (weights[::-1], weights.reset_index(drop=True), pl.Series(weights.tolist())):
        result = bs.explain(curved, frame[:1], frame, background_weights=given, method="exact")
        assert_exact(result, expected)


def test_feature_names_groups_and_fixed_columns():
    names = np.array(["p", "q", "r"])
    result = bs.explain(
        curved, CELLS[1], CELLS, feature_names=names, groups={"g": ["p", 1]}, fixed="r"
    )
    assert list(result.feature_names) == ["g"]
    held = np.column_stack([CELLS[:, :2], np.full(5, CELLS[1, 2])])
    assert_exact(result, [curved(CELLS[1:2]) - curved(held).mean()])


def huge(*shape):
    return np.broadcast_to(0.0, shape)


@pytest.mark.parametrize(
    ("rows", "background", "options", "message"),
    [
        (CELLS[:0], CELLS, {}, "X is empty"),
        ([], CELLS, {}, "X is empty"),
        (FRAME, FRAME[:0], {}, "background is empty"),
        (CELLS, None, {}, "needs a background"),
        ("text", CELLS, {}, "X must be an array"),
        (CELLS[:, :2], CELLS, {}, "X has 2 columns and background has 3"),
        (CELLS[:, 0], CELLS[:, :1], {}, r"use shape \(n, 1\)"),
        (FRAME[["a", "b"]], FRAME, {}, "X is missing 'c'"),
        (FRAME.assign(y=1), FRAME, {}, "extra 'y'"),
        (FRAME, FRAME[["a", "a", "b"]], {}, "background has duplicate columns: 'a'"),
        (np.zeros((2, 3, 3)), CELLS, {}, r"3 dimensions.*reshape"),
        ([[1, 2, 3], [1]], CELLS, {}, "differ in length"),
        (FRAME.to_dict("list"), FRAME, {}, "Make a frame"),
        (FRAME.to_records(), CELLS, {}, "structured array"),
        (CELLS + 1j, CELLS, {}, "complex"),
        (["a", "b", "c"], CELLS, {}, "not numbers"),
        (CELLS.astype(str), CELLS, {}, "same dtype"),
        (CELLS + 0.5, CELLS.astype(int) + BIG + 1, {}, r"beyond 2\^53"),
        (pl.DataFrame(CELLS).lazy(), CELLS, {}, r"collect\(\)"),
        (FRAME, pl.DataFrame(CELLS, [*"abc"]), {}, "pandas frame and background is a polars"),
        (FRAME, sparse.csr_array(CELLS), {}, "a frame and the other is sparse"),
        (CELLS, huge(10**7 + 1, 3), {}, "limit of 10,000,000"),
        (huge(1, 10**5 + 1), CELLS, {}, "limit of 100,000"),
        (huge(1, 1000), huge(10**7, 1000), {}, "cells, more than the limit"),
        (huge(1, 5001), huge(1, 5001), {}, "limit of 5,000"),
        (CELLS, CELLS, {"background_weights": [1, 2]}, "background has 5 rows"),
        (CELLS, CELLS, {"background_weights": [1, 1, -1, 1, 1]}, "position 2 is -1"),
        (CELLS, CELLS, {"background_weights": [1, np.nan, 1, 1, 1]}, "position 1 is nan"),
        (CELLS, CELLS, {"background_weights": [0] * 5}, "all zero"),
        (FRAME, FRAME, {"background_weights": "a"}, "a number for each"),
        (FRAME, FRAME, {"background_weights": pd.Series(1, range(1, 6))}, "does not match"),
        (CELLS, CELLS, {"feature_names": ["a"]}, "1 names for 3 columns"),
        (CELLS, CELLS, {"feature_names": "abc"}, "must be a list"),
        (CELLS, CELLS, {"feature_names": [*"aab"]}, "duplicate"),
        (FRAME, FRAME, {"feature_names": [*"cba"]}, "mislabel"),
        (FRAME, FRAME, {"fixed": ["z"]}, "Unknown column 'z'.*'a', 'b', 'c'"),
        (FRAME, FRAME, {"fixed": [*"abc"]}, "Every column is fixed"),
        (FRAME, FRAME, {"fixed": [True, False, False]}, "not a mask"),
        (FRAME, FRAME, {"groups": {"g": ["a"]}, "fixed": "a"}, "named twice"),
        (FRAME, FRAME, {"groups": {"g": []}}, "is empty"),
        (FRAME, FRAME, {"groups": {"c": ["a", "b"]}}, "Rename the group"),
        (FRAME, FRAME, {"groups": [["a", "b"]]}, "must map names"),
    ],
)
def test_bad_tables_are_refused_before_any_model_call(rows, background, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bs.explain(pytest.fail, rows, background, **options)


@pytest.mark.parametrize(
    "make", [np.array, pd.DataFrame, pl.DataFrame, sparse.csc_array, lambda c: c.astype("O")]
)
@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_the_input_that_gave_no_number_is_shown(make, bad, word):
    def model(batch):
        x = np.asarray(batch.toarray() if sparse.issparse(batch) else batch, float)
        return np.where((x[:, 0] == 11.5) & (x[:, 1] == 44.5), bad, 0)

    with pytest.raises(ValueError, match=rf"(?s){word}.*11\.5.*44\.5") as caught:
        bs.explain(model, make(np.array([[11.5, 22.5]])), make(np.array([[33.5, 44.5]])))
    assert "22.5" not in str(caught.value)
