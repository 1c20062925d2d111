"""What every table promises the games, on random frames, arrays and dtypes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from input_cases import PANDAS, POLARS, assert_exact, brute_force, cell_model, fingerprint, spliced
from scipy import sparse

import bayeshap as bs
from bayeshap._io.tables.trees import from_plain, to_plain
from bayeshap._tables.base import same_background
from bayeshap._tables.covariates import Encoding
from bayeshap._tables.players import Players
from bayeshap._tables.read import read_table

quickly = settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
NUMBERS = st.sampled_from(["?", "i1", "u2", "i4", "i8", "u8", "f4", "f8"])


def numbers(dtype, shape):
    # -0.0 equals 0.0, as a cell; here it would differ for the model.
    return arrays.arrays(dtype, shape).map(lambda a: a + 0 if a.dtype.kind == "f" else a)


@st.composite
def tables(draw):
    """A table of 5 rows: the first two to explain, and a background."""
    kind, width = draw(st.sampled_from([pd, pl, np])), draw(st.integers(1, 3))
    if kind is np:
        return draw(numbers(draw(NUMBERS), (5, width)))
    known, columns = PANDAS if kind is pd else POLARS, {}
    for name in "cab"[:width]:
        source = draw(st.sampled_from(["numbers", "text", *known]))
        if source == "numbers":
            columns[name] = draw(numbers(draw(NUMBERS), 5))
        elif source == "text":
            columns[name] = draw(st.lists(st.none() | st.text(max_size=2), min_size=5, max_size=5))
        else:
            column = known[source]
            rows = draw(st.lists(st.integers(0, len(column) - 1), min_size=5, max_size=5))
            columns[name] = column[rows].reset_index(drop=True) if kind is pd else column[rows]
    return kind.DataFrame(columns)


@quickly
@given(tables())
def test_values_are_those_of_the_definition(cells):
    result = bs.explain(cell_model, cells[:2], cells[2:], method="exact")
    assert_exact(result, brute_force(cell_model, cells[:2], cells[2:]))


@quickly
@given(tables(), st.lists(st.booleans(), min_size=3, max_size=3))
def test_batches_are_exact_however_they_are_made(cells, keep):
    rows, background, width = cells[:2], cells[2:], cells.shape[1]
    expected = fingerprint(spliced(rows, 1, background, keep[:width]))
    others, keep = np.arange(3), np.tile(keep[:width], (3, 1))
    table, alone = read_table(rows, background)[0], read_table(rows[1:], background)[0]
    for made, row in (
        (table, 1),
        (from_plain(to_plain(table)), 1),
        (table.take(np.array([1])), 0),
        (alone.with_rows(rows), 1),
    ):
        parts = [
            made.mix(row, others[:1], keep[:1]),
            made.mix(np.full(2, row), others[1:], keep[1:]),
        ]
        assert fingerprint(made.assemble(parts)) == expected
        gathered = made.gather(row, np.tile(others[:, None], width), keep)
        assert fingerprint(made.assemble([gathered])) == expected
        assert made.key(row) == alone.key(0)
        np.testing.assert_array_equal(made.numbers(others), alone.numbers(slice(None)))
        np.testing.assert_array_equal(made.varies(row), alone.differs(0, others).any(axis=0))
        assert same_background(made, background)


@quickly
@given(NUMBERS, NUMBERS, st.sampled_from([np.array, pd.DataFrame, pl.DataFrame]), st.data())
def test_two_numeric_dtypes_meet_exactly_or_not_at_all(ours, theirs, make, data):
    row, other = data.draw(numbers(ours, (1, 1))), data.draw(numbers(theirs, (1, 1)))
    cells = [row.item(), other.item()]
    try:
        table, _ = read_table(make(row), make(other))
    except ValueError:
        assert any(isinstance(cell, int) and float(cell) != cell for cell in cells)
        return
    batch = table.assemble([table.mix(0, np.zeros(2, int), np.array([[True], [False]]))])
    found = np.asarray(batch).ravel().tolist()
    assert all(a == b or (a != a and b != b) for a, b in zip(found, cells, strict=True))


@quickly
@given(arrays.arrays(float, (6, 3), elements=st.sampled_from([0, 0, 1, 2.5, np.nan])), st.data())
def test_sparse_tables_agree_with_dense_ones(cells, data):
    keep = data.draw(arrays.arrays(bool, (4, 3)))
    others = data.draw(arrays.arrays(int, (4, 3), elements=st.integers(0, 3)))
    rows, found = np.array([0, 1, 1, 0]), []
    for make in (np.array, sparse.csc_matrix):
        table = read_table(make(cells[:1]), make(cells[2:]))[0].with_rows(make(cells[:2]))
        parts = [table.mix(1, others[:, 0], keep), table.gather(rows, others, keep)]
        batches = [table.assemble(parts), table.from_numbers(others / 2, rows, keep)]
        found.append(
            [
                *(batch.toarray() if sparse.issparse(batch) else batch for batch in batches),
                *(table.differs(1, others[:, 1]), table.varies(0), table.key(1)),
            ]
        )
    np.testing.assert_equal(*found)


COLUMNS = {
    "n": [1, 2, 2, 9],
    "gap": [1, None, 3, 4],
    "s": ["rare", "common", "common", "new"],
    "day": np.array([0, 10, 20, 7], "M8[D]").astype("M8[ms]"),
}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_numbers_go_out_and_come_back(make):
    frame = make(COLUMNS)
    table, _ = read_table(frame[3:], frame[:3])
    assert table.levels.tolist() == [0, 0, 2, 0]
    cells = table.numbers(slice(None))
    np.testing.assert_array_equal(cells[:, :3], [[1, 1, 1], [2, np.nan, 0], [2, 3, 0]])
    assert table.row_numbers(slice(None))[0, 2] == -1
    cells[:, :2] += 0.5
    cells[0, 3] = cells[2, 3] * 0.8
    batch = table.from_numbers(cells, 0, np.array([[False] * 4, [False] * 4, [True] * 4]))
    assert batch["n"].to_list() == [1.5, 2.5, 9]
    np.testing.assert_array_equal(batch["gap"].to_numpy(), [1.5, np.nan, 4])
    assert batch["s"].to_list() == ["rare", "common", "new"]
    assert batch["day"].to_list() == frame["day"][[2, 1, 3]].to_list()
    with pytest.raises(ValueError, match="'s' is not numeric"):
        table.from_numbers(cells + 0.5)


def test_an_object_array_takes_fractions_in_its_numeric_columns():
    table, _ = read_table([7, "b"], np.array([[1, "a"], [2.5, "b"]], object))
    keep = np.array([[False, False], [True, True]])
    batch = table.from_numbers(np.array([[0.25, 0], [0, 0]]), 0, keep)
    assert batch.tolist() == [[0.25, "a"], [7, "b"]]


def test_new_rows_and_gradients_follow_the_tables_order():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4], "c": [5, 6]})
    table, _ = read_table(frame[["c", "a", "b"]], frame)
    assert table.by_column(frame.to_numpy()).tolist() == [[5, 1, 3], [6, 2, 4]]
    assert table.with_rows(frame[1:] + 0.5).cells(0) == [6.5, 2.5, 4.5]
    with pytest.raises(ValueError, match="X is missing 'c'"):
        table.with_rows(frame[["a", "b"]])


@pytest.mark.parametrize("make", [np.array, pd.DataFrame, pl.DataFrame, sparse.csr_array])
def test_another_background_is_told_from_the_same(make):
    cells = np.array([[1, np.nan], [0, 4], [5, 6]])
    table, _ = read_table(make(cells[:1]), make(cells), [1, 0, 2])
    assert same_background(table, make(cells))
    for other in (cells[::-1], cells[:2], cells[:, :1], cells + 1e-12):
        assert not same_background(table, make(other))
    assert not same_background(table, "text")


def test_groups_get_covariates_that_tell_their_rows_apart():
    rng = np.random.default_rng(0)
    level, size = rng.choice(3, 200, p=[0.1, 0.6, 0.3]), rng.normal(size=200)
    noise = rng.normal(size=(200, 3))
    alike = np.column_stack([noise[:, 0], size + noise[:, 1] / 9, 1e200 * (noise[:, 2] / 9 - size)])
    table, _ = read_table(np.ones(7), np.column_stack([np.eye(3)[level], alike, np.full(200, 0.1)]))
    players = Players.of(table.columns, {"hot": [0, 1, 2], "alike": [3, 4, 5]}, None)
    covariates, own = Encoding(table, players).of(0, np.arange(3))
    values = covariates.values(slice(None))
    assert covariates.levels.tolist() == [3, 0, 0]
    assert (values[:, 0] == np.array([2, 0, 1])[level]).all()
    assert own[0] == -1
    assert abs(np.corrcoef(values[:, 1], size)[0, 1]) > 0.95
    assert (values[:, 2] == 0).all()
