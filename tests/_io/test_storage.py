"""Saving, loading and pickling."""

import copy
import hashlib
import inspect
import io
import json
import os
import pickle
import pkgutil
import re
import threading
import typing
import zipfile
from dataclasses import dataclass, fields, is_dataclass
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from run_cases import CASES, FRAME, LABELS, TRAIN, Counted, absolute, assert_same, score

import bayeshap as bs
from bayeshap._api.fastshap import saving
from bayeshap._core import spill
from bayeshap._core.answers import Answers
from bayeshap._core.posterior import State
from bayeshap._estimators.base import Estimator
from bayeshap._estimators.engine import Engine
from bayeshap._games.base import Backend, Problem
from bayeshap._games.removal import Removal
from bayeshap._io import archive as container
from bayeshap._io import codec, schema
from bayeshap._run.held_out import held_out
from bayeshap._run.record import Record
from bayeshap._stopping.rule import Rule
from bayeshap._tables.base import Table

FIXTURES = Path(__file__).parents[1] / "fixtures"
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.bayeshap"


def through(path, result):
    result.save(path)
    return bs.load(path)


def rewrite(path, member, change, sums=True):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    old, members[member] = members[member], change(members[member])
    assert old != members[member]
    if sums:
        digests = (hashlib.sha256(data).hexdigest().encode() for data in (old, members[member]))
        members["SHA256SUMS"] = members["SHA256SUMS"].replace(*digests)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_loaded_or_unpickled_result_is_the_same_and_refines_alike(case, path):
    result = case()
    loaded, unpickled = through(path, result), pickle.loads(pickle.dumps(result))
    assert_same(loaded, result)
    assert_same(unpickled, result)
    assert loaded.settings == result.settings
    assert str(loaded.summary()) == str(result.summary())
    np.testing.assert_array_equal(loaded.draws(3), result.draws(3))
    finer = result.refine(case.model, budget=2 * case.budget)
    assert_same(loaded.refine(case.model, budget=2 * case.budget, **case.functions), finer)
    assert_same(unpickled.refine(case.model, budget=2 * case.budget), finer)
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_without_evidence_all_works_but_going_on(case, path):
    result = case()
    result.save(path, evidence=False)
    loaded = bs.load(path)
    assert_same(loaded, result)
    assert loaded.settings == result.settings
    assert str(loaded.summary()) == str(result.summary())
    assert loaded.diagnose() == result.diagnose()
    np.testing.assert_array_equal(loaded.draws(3), result.draws(3))
    assert_same(through(path, pickle.loads(pickle.dumps(loaded))), result)
    with pytest.raises(ValueError, match=r"evidence=False.*refine"):
        loaded.refine(case.model, budget=2 * case.budget)
    with pytest.raises(ValueError, match=r"evidence=False.*refit"):
        loaded.refit(bs.Conjugate())


def test_a_frame_and_a_single_row_come_back_as_they_were(path):
    result = CASES["frame"]()
    pd.testing.assert_frame_equal(through(path, result).data, FRAME[:2])
    assert_same(through(path, result[1]), result[1])


def test_an_interrupted_result_keeps_its_unfinished_round(path):
    whole, rest = Counted(score), Counted(score)
    unbroken, broken = CASES["table"](whole), Counted(score, 13)
    with pytest.warns(UserWarning, match="interrupted"):
        partial = CASES["table"](broken, batch_size=50)
    assert_same(through(path, partial).refine(rest), unbroken)
    assert broken.inputs + rest.inputs <= whole.inputs + 4


def test_a_loaded_result_asks_for_the_users_own_function(path):
    loaded = through(path, CASES["global"]())
    with pytest.raises(ValueError, match=r"refine\(model, loss=...\)"):
        loaded.refine(Counted(score, 1, AssertionError), budget=9000)
    with pytest.raises(ValueError, match="not the loss"):
        loaded.refine(score, budget=9000, loss=lambda p, y: (p - y) ** 2)


def test_labels_of_any_plain_kind_are_kept(path):
    labels = np.array(["no", 1], object)[LABELS[:2]]

    def loss(p, y):
        return (p - (y == "no")) ** 2

    result = bs.explain_loss(score, TRAIN[:2], labels, TRAIN[:2], loss=loss, budget=100)
    finer = through(path, result).refine(score, budget=200, loss=loss)
    assert_same(finer, result.refine(score, budget=200))


def test_a_result_pickles_with_a_lambda_and_without_what_cannot_be_pickled():
    lock = threading.Lock()
    result = CASES["global"](loss=lambda p, y: absolute(p, y))
    finer = result.refine(score, budget=4000)
    assert_same(pickle.loads(pickle.dumps(result)).refine(score, budget=4000), finer)
    assert_same(copy.deepcopy(result), result)
    locked = pickle.loads(pickle.dumps(CASES["global"](loss=lambda p, y: lock and abs(p - y))))
    assert_same(locked.refine(score, budget=4000, loss=absolute), finer)


def test_the_manifest_is_a_readable_audit_record(path):
    CASES["game"](seed=5, until=bs.Width(relative=9)).save(path)
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        for name in archive.namelist():
            assert name.endswith((".json", ".npy", "SHA256SUMS"))
            if name.endswith(".npy"):
                np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
    assert (manifest["format_version"], manifest["library_version"]) == (3, bs.__version__)
    assert (manifest["settings"]["seed"], manifest["settings"]["budget"]) == (5, 120)
    assert manifest["settings"]["until"]["relative"] == 9


def other_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", '{"format": "other"}')


def as_pickled_array(data):
    file = io.BytesIO()
    np.save(file, np.array([print], object))
    return file.getvalue()


def swap(member, old, new, **options):
    return lambda path: rewrite(path, member, lambda data: data.replace(old, new), **options)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "cut short"),
        (lambda path: path.write_bytes(pickle.dumps([1])), "not a result"),
        (other_zip, "not a result"),
        (lambda path: (path.unlink(), CASES["game"](checkpoint=path)), "repeat the call"),
        (swap("manifest.json", b'"format_version": 3', b'"format_version": 4'), "newer bayeshap"),
        (swap("manifest.json", b'"seed": 0', b'"seed": 1', sums=False), "checksum"),
        (swap("data.json", b"problem.game", b"fractions.Fraction"), "fractions.Fraction"),
        (lambda path: rewrite(path, "runs/0/0.npy", as_pickled_array), "damaged"),
    ],
)
def test_a_cut_foreign_or_newer_file_gets_an_error_with_its_name(path, spoil, words):
    CASES["kernel"]().save(path)
    spoil(path)
    with pytest.raises(ValueError, match=words) as caught:
        bs.load(path)
    assert path.name in str(caught.value)


def test_no_changed_byte_gives_another_result(path):
    result = CASES["kernel"]()
    result.save(path)
    data, errors = path.read_bytes(), []
    for place in range(0, len(data), 37):
        path.write_bytes(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        try:
            loaded = bs.load(path)
        except ValueError as error:
            errors.append(str(error))
        else:
            assert_same(loaded, result)
    assert errors
    assert all(path.name in error for error in errors)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    @dataclass(frozen=True)
    class Mine(bs.Width):
        pass

    def full(descriptor):
        raise OSError("No space left")

    old = CASES["kernel"]()
    old.save(path)
    path.chmod(0o600)
    with pytest.raises(TypeError, match="Mine"):
        CASES["game"](until=Mine(relative=9)).save(path)
    with pytest.raises(FileNotFoundError, match="folder"):
        old.save(path.parent / "no" / "file")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="No space"):
            CASES["owen"]().save(path)
    assert list(path.parent.iterdir()) == [path]
    assert_same(bs.load(path), old)
    old.save(path)
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600


def test_evidence_on_the_spill_serves_as_well_as_in_memory(path, monkeypatch):
    def everything():
        result = bs.explain(score, TRAIN[:5], TRAIN, budget=300)
        plain = result.refit(bs.Conjugate(interactions=False))
        copies = through(path, result), pickle.loads(pickle.dumps(result))
        return [result, plain, *(one.refine(score, budget=500) for one in (result[2:], *copies))]

    expected = everything()
    monkeypatch.setattr(spill, "IN_MEMORY", 1)
    monkeypatch.setattr(codec, "MOST_ITEMS", 2)
    monkeypatch.setattr(container, "OWN_POOL", 500)
    for result, other in zip(everything(), expected, strict=True):
        assert isinstance(vars(result._record.runs[-1])["evidence"], spill.Spilled)
        assert_same(result, other)


def without_cache(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if "cache" not in name}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


@pytest.mark.parametrize("name", ["game", "table"])
@pytest.mark.parametrize(
    "change",
    [
        swap("cache/0.json", b'"@version":', b'"@version":9'),
        swap("cache/0.json", b'"cache.', b'"later.'),
        without_cache,
    ],
)
def test_a_result_whose_cache_is_dropped_is_diagnosed_and_refined(path, name, change):
    case = CASES[name]
    result = case()
    result.save(path)
    change(path)
    loaded = bs.load(path)
    assert loaded._record.runs[0].fit.state is None
    assert_same(loaded, result)
    assert loaded.diagnose().verdict == result.diagnose().verdict
    errors = [held_out(one._record, 0) for one in (loaded, result)]
    assert 0.5 < errors[0].sd.mean() / errors[1].sd.mean() < 2
    assert loaded.refine(case.model, budget=3 * case.budget).std.mean() < result.std.mean()


def descendants(kind):
    return [kind, *(each for child in kind.__subclasses__() for each in descendants(child))]


def test_every_class_that_a_result_can_hold_is_in_the_schema():
    roots = (Problem, Removal, Rule, Engine, Answers, State, Record)
    for module in pkgutil.walk_packages(bs.__path__, "bayeshap."):
        source = Path(module.module_finder.find_spec(module.name).origin).read_text()
        if re.search(
            r"^class \w+\(.*(Problem|Removal|Rule|Engine|Estimator|Answers)", source, re.M
        ):
            import_module(module.name)
    kinds = [kind for root in roots for kind in descendants(root)]
    for estimator in descendants(Estimator):
        kinds += [typing.get_type_hints(estimator.start)["return"]]
    for kind in kinds:  # grows with the records that those hold
        if is_dataclass(kind) and not issubclass(kind, Table):
            names = re.findall(r"\w+", " ".join(str(field.type) for field in fields(kind)))
            held = (vars(inspect.getmodule(kind)).get(name) for name in names)
            kinds += [one for one in held if is_dataclass(one) and one not in kinds]
    missing = {
        kind.__name__
        for kind in set(kinds) - {part.kind for part in schema.parts()}
        if is_dataclass(kind) and kind.__module__.startswith("bayeshap.")
        if not issubclass(kind, Backend)  # the loop gets these, and no result does
        if not (inspect.isabstract(kind) or issubclass(kind, Table) or kind.__name__[0] == "_")
    }
    assert missing <= {"UserFunction"}


def test_every_field_of_a_saved_record_has_one_place_in_the_schema():
    parts = (*schema.parts(), *saving.PARTS)
    assert len({part.tag for part in parts}) == len({part.kind for part in parts}) == len(parts)
    for part in (part for part in parts if is_dataclass(part.kind)):
        listed = [name for names in part.sections.values() for name in names.values()]
        saved = [f.name for f in fields(part.kind) if f.init and f.name != "backend"]
        assert sorted(listed) == sorted(saved), part.tag
        assert bool(part.version) == issubclass(part.kind, State), part.tag


def test_no_stored_name_of_a_released_schema_is_lost():
    stored = {part.tag: set(part.attributes) for part in schema.parts()}
    for file in FIXTURES.glob("v[2-9]/schema.json"):
        for tag, names in json.loads(file.read_text()).items():
            assert stored[tag] >= set(names), tag


@pytest.mark.parametrize(
    "file",
    sorted(FIXTURES.glob("v*/*.bayeshap")),
    ids=lambda file: f"{file.parent.name}-{file.stem}",
)
@pytest.mark.filterwarnings("ignore:The budget ran out")
def test_the_files_of_every_release_open_whole(file):
    result = bs.load(file)
    for name, expected in json.loads((file.parent / "expected.json").read_text())[
        file.stem
    ].items():
        found = result.interval(0.9) if name == "interval" else attrgetter(name)(result)
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-12, err_msg=name)
        else:
            np.testing.assert_array_equal(found, expected, err_msg=name)
    assert result.diagnose().verdict
    assert len(result.summary()) == result.values.size
    if file.stem in CASES:
        case = CASES[file.stem]
        finer = result.refine(case.model, budget=2 * case.budget, **case.functions)
        assert np.all(finer.n_evaluations > result.n_evaluations)


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("v*/*.study")), ids=lambda f: f.parent.name)
def test_the_studies_of_every_release_go_on(file):
    held = json.loads((file.parent / "others.json").read_text())["study"]
    study, model = bs.Study.load(file), Counted(CASES["game"].model)
    assert study.ask().tolist() == held["waiting"]
    while len(coalitions := study.ask()):
        study.tell(coalitions, model(coalitions))
    assert study.result().n_evaluations == held["answers"] + model.inputs <= 120
