"""A file holds only what it should, and one that claims absurd sizes is refused."""

import hashlib
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from run_cases import CASES, TRAIN, assert_same, score

import bayeshap as bs
from bayeshap._io import atomic

FIXTURES = Path(__file__).parents[1] / "fixtures"
NAMES = [f"a long and private name {i:03}" for i in range(40)]
TIMES = np.datetime64("2031-05-06T07:08:09", "us") + np.arange(40) * 1_000_003


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.bayeshap"


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def people_in(data):
    """Whose name or time these bytes hold."""
    cells = zip(NAMES, TIMES, strict=True)
    return {
        i
        for i, (name, time) in enumerate(cells)
        if any(form in data for form in (name.encode(), name.encode("utf-32-le"), time.tobytes()))
    }


def constant(batch):
    return np.ones(len(batch))


SIDE = {"mass": np.arange(40.0)}
TABLES = {
    "objects": pd.DataFrame({"who": pd.Series(NAMES, dtype=object), **SIDE}),
    "strings": pd.DataFrame({"who": pd.Series(NAMES, dtype="string"), **SIDE}),
    "categories": pd.DataFrame({"who": pd.Categorical(NAMES), **SIDE}),
    "times": pd.DataFrame({"when": TIMES, "zoned": pd.DatetimeIndex(TIMES, tz="UTC")}),
    "index": pd.DataFrame(SIDE, NAMES),
    "levels": pd.DataFrame(SIDE, pd.MultiIndex.from_arrays([NAMES, TIMES])),
    "categorical index": pd.DataFrame(SIDE, pd.CategoricalIndex(NAMES)),
    "polars": pl.DataFrame({"who": NAMES, "when": TIMES, "nested": [[name] for name in NAMES]}),
    "polars categories": pl.DataFrame({"who": pl.Series(NAMES, dtype=pl.Categorical)}),
    "polars enum": pl.DataFrame({"who": pl.Series(NAMES, dtype=pl.Enum(NAMES))}),
    "numpy": np.array([NAMES, NAMES]).T,
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_slice_holds_no_other_rows_cells(table, path):
    row = bs.explain(constant, table[2:], table[:2])[5]
    row.save(path)
    for data in (b"".join(members_of(path).values()), pickle.dumps(row)):
        assert {7} <= people_in(data) <= {0, 1, 7}
    for back in (bs.load(path), pickle.loads(pickle.dumps(row))):
        assert str(back.summary()) == str(row.summary())
    row.save(path, evidence=False)
    assert people_in(b"".join(members_of(path).values())) == {7}
    assert str(bs.load(path).summary()) == str(row.summary())


@pytest.mark.parametrize("arrow", [False, True])
def test_a_slice_holds_no_other_rows_category_beside_a_repeated_baseline(arrow):
    table = pd.DataFrame({"who": pd.Categorical(["no one"] * 3 + NAMES)})
    if arrow:
        table = pa.Table.from_pandas(table).to_pandas(types_mapper=pd.ArrowDtype)
    assert people_in(pickle.dumps(bs.explain(constant, table[3:], table[:3])[7])) == {7}


def test_without_evidence_a_slice_of_a_few_rows_holds_no_other_rows_category(path):
    table = pd.DataFrame({"who": pd.Categorical(["no one", *NAMES[:5]])})
    result = bs.explain(constant, table[1:], table[:1])
    result[3].save(path, evidence=False)
    assert people_in(b"".join(members_of(path).values())) == {3}
    result.save(path, evidence=False)
    assert bs.load(path).data["who"].cat.categories.tolist() == NAMES[:5]


def test_settings_are_json_as_they_are_and_stay_read_only():
    settings = CASES["kernel"]().settings
    assert json.loads(json.dumps(settings))["method"] == "kernel"
    assert pickle.loads(pickle.dumps(settings)) == settings
    with pytest.raises(TypeError, match="changed"):
        settings.update(seed=1)


def test_the_background_gives_a_slice_the_categories_that_a_model_relies_on(path):
    table = pd.DataFrame(TRAIN[:, :7]).assign(kind=pd.Categorical([*"aab", *NAMES[3:]]))

    def model(batch):
        assert batch["kind"].dtype == table["kind"].dtype
        return score(np.column_stack([batch.iloc[:, :7], batch["kind"].cat.codes / 9]))

    row = bs.explain(model, table[10:], table[:10], budget=200)[3]
    row.save(path)
    with pytest.raises(AssertionError, match="background=background"):
        bs.load(path).refine(model, budget=400)
    finer = bs.load(path).refine(model, budget=400, background=table[:10])
    assert_same(finer, row.refine(model, budget=400))


@pytest.mark.slow
def test_fastshaps_file_holds_no_training_row(path):
    rows = pd.DataFrame({"who": NAMES * 3, "when": np.tile(TIMES, 3), "mass": np.arange(120.0)})
    background = pd.DataFrame({"who": ["no one"], "when": [TIMES[0] - 10**9], "mass": [0.0]})

    def model(batch):
        return batch["mass"] * batch["who"].str.len()

    with pytest.warns(UserWarning, match="max_steps|unlike"):  # noqa: PT031
        fast = bs.FastSHAP(model, background, hidden=[4]).fit(rows, budget=30_000, max_steps=1)
        fast.save(path)
        assert_same(bs.FastSHAP.load(path, model).explain(rows[:3]), fast.explain(rows[:3]))
    assert not people_in(b"".join(members_of(path).values()))


@pytest.mark.parametrize(
    "file", sorted(FIXTURES.glob("v*/*.fastshap")), ids=lambda f: f.parent.name
)
def test_fastshaps_files_of_every_release_open(file, path):
    bs.FastSHAP.load(file, score).save(path)
    expected = json.loads((file.parent / "others.json").read_text())["network"]
    for source in (file, path):
        result = bs.FastSHAP.load(source, score).explain(TRAIN[:2])
        np.testing.assert_allclose(result.values, expected["values"], rtol=1e-6)
        np.testing.assert_allclose(result.std, expected["std"], rtol=1e-6)


def test_without_evidence_a_file_has_no_background_and_a_twentieth_of_the_size(path):
    background = np.random.default_rng(0).normal(size=(500, 10))
    result = bs.explain(score, background[:4] + 1, background, budget=15_000)
    result.save(path)
    whole, cell = path.stat().st_size, background[3, 3].tobytes()
    assert cell in b"".join(members_of(path).values())
    result.save(path, evidence=False)
    assert cell not in b"".join(members_of(path).values())
    assert path.stat().st_size <= whole / 20


def first_array(members):
    return next(name for name in members if name.endswith(".npy"))


def header(descr, shape):
    def spoil(members):
        file = io.BytesIO()
        fields = {"descr": descr, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, fields)
        members[first_array(members)] = file.getvalue() + bytes(80 * (descr != "<U0"))

    return spoil


def manifest(change):
    def spoil(members):
        old = json.loads(members["manifest.json"])
        members["manifest.json"] = json.dumps(old | change(old)).encode()

    return spoil


def runs(old, new):
    def spoil(members):
        assert old in members["runs/0.json"]
        members["runs/0.json"] = members["runs/0.json"].replace(old, new)

    return spoil


ABSURD = {
    "array": header("<f8", (10**12,)),
    "array of nothing": header("<U0", (10**12,)),
    "version": manifest(lambda old: {"format_version": -(10**12)}),
    "part listed again": manifest(lambda old: {"runs": old["runs"] * 1000}),
    "manifest": manifest(lambda old: {"padding": " " * 2**23}),
    "features": runs(b'"n_features":11', b'"n_features":1000000000000'),
    "shape": runs(b'"shape":[1]', b'"shape":[1000000000000,0]'),
    "reference": runs(b'"shape":[1]', b'"shape":[200]'),
}


@pytest.mark.parametrize("spoil", ABSURD.values(), ids=ABSURD)
@pytest.mark.parametrize("version", [1, 2])
def test_a_file_that_claims_an_absurd_size_is_refused_by_name(path, spoil, version):
    shutil.copy(FIXTURES / "v1" / "kernel.bayeshap", path)
    if version == 2:
        bs.load(path).save(path)
    members = members_of(path)
    del members["SHA256SUMS"]
    spoil(members)
    sums = (f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in members.items())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (members | {"SHA256SUMS": "".join(sums)}).items():
            archive.writestr(name, data)
    with pytest.raises(ValueError, match=rf"{path.name}.*(claim|more than once)"):
        bs.load(path)


def test_what_deflates_to_almost_nothing_still_opens(path):
    text = "a" + "." * 2**23 + "b"
    result = bs.explain_text(lambda texts: [len(one) for one in texts], text, tokens=["a", "b"])
    result.save(path)
    assert_same(bs.load(path), result)


@pytest.mark.parametrize("name", ["n" * 255, "é" * 127, "[a]*"[: 3 if os.name == "nt" else 4]])
def test_any_legal_name_saves(tmp_path, name):
    result = bs.explain_game(lambda s: s.sum(axis=1), 2)
    result.save(tmp_path / name)
    assert_same(bs.load(tmp_path / name), result)


KILLED = """
import os, runpy, sys
with runpy.run_path(sys.argv[1])["replacing"](sys.argv[2]) as file:
    os._exit(file.write(b"half"))
"""


def test_a_killed_save_leaves_nothing_behind_after_the_next_one(path):
    subprocess.run([sys.executable, "-I", "-c", KILLED, atomic.__file__, path], check=False)
    assert len(list(path.parent.iterdir())) == 1
    assert not path.exists()
    CASES["kernel"]().save(path)
    assert list(path.parent.iterdir()) == [path]


def test_two_saves_to_one_path_at_once_leave_one_whole_file(path):
    with atomic.replacing(path) as slow:
        slow.write(b"slow")
        with atomic.replacing(path) as quick:
            quick.write(b"quick")
    assert path.read_bytes() in (b"slow", b"quick")
    assert list(path.parent.iterdir()) == [path]
