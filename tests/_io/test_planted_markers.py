"""A part of a result holds nothing of what it leaves out, however it leaves the process."""

import base64
import pickle
import re
import zipfile
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import bayeshap as bs
from bayeshap._result.report import sections
from bayeshap._result.report.page import Picture

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N, ROWS = 30, 4  # the first few rows are explained, and the others are the background
RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame(
    RNG.normal(size=(N, 6)),
    [f"WHO{i:02}" for i in range(N)],
    ["heat", "HIDDEN_a", "clay", "HIDDEN_b", "HIDDEN_c", "HIDDEN_d"],
).assign(HIDDEN_a=lambda rows: rows["heat"] + rows["HIDDEN_a"] / 20)
IDS = [f"CELL{i:02}" for i in range(N)]
TABLE = NUMBERS.assign(HIDDEN_id=pd.Categorical(IDS), HIDDEN_text=IDS)
KEPT, Y = ["clay", "heat"], NUMBERS.to_numpy() @ np.arange(1, 7)


def score(rows, scale=1.0):
    cells = (
        rows.toarray() if sparse.issparse(rows) else rows[:, :6] if hasattr(rows, "lazy") else rows
    )
    cells = np.asarray(cells.iloc[:, :6] if hasattr(cells, "iloc") else cells, float)
    cells = cells.reshape(len(cells), -1)
    return np.tanh(scale * cells @ np.arange(1, 7) / 9 + cells[:, :3].prod(axis=1))


def three(rows):
    return pd.DataFrame({name: score(rows, s) for name, s in zip("xyz", (1, 2, 3), strict=True)})


def local(model=score, table=TABLE, **options):
    return bs.explain(model, table[:ROWS], table[ROWS:], **options)


def members():
    return bs.Ensemble([lambda rows, s=s: score(rows, s) for s in (0.8, 1.0, 1.1, 1.3)])


def pipeline():
    encode = OneHotEncoder(handle_unknown="ignore"), ["HIDDEN_id", "HIDDEN_text"]
    steps = make_column_transformer(encode, remainder="passthrough")
    return make_pipeline(steps, Ridge()).fit(TABLE, Y)


def tree():
    return DecisionTreeRegressor(random_state=0).fit(NUMBERS, Y)


def enum():
    return pl.from_pandas(NUMBERS).with_columns(HIDDEN_id=pl.Series(IDS, dtype=pl.Enum(IDS)))


NAMED = {"feature_names": list(NUMBERS), "budget": 250}
GROUPS = {"HIDDEN": ["HIDDEN_a", "HIDDEN_id"]}
WITH_ROWS = {
    "sampled": lambda: local(budget=250),
    "rule": lambda: local(until=bs.Sign(["HIDDEN_b"], tolerance=0.5) & bs.TopK(4), budget=250),
    "pipeline": lambda: local(pipeline()),
    "pairs": lambda: local(tree(), NUMBERS, order=2),
    "no background": lambda: bs.explain(tree(), NUMBERS[:ROWS]),
    "ensemble": lambda: local(members(), budget=1000),
    "refits": lambda: local(refits=members(), budget=1000),
    "joined": lambda: bs.concat([made("sampled")[:1], made("sampled")[1:]]),
    "targets": lambda: local(three, target=list("xyzx"), budget=250),
    "an output": lambda: local(three, budget=250)[..., "y"],
    "groups": lambda: local(groups=GROUPS, fixed="HIDDEN_text", budget=250),
    "gaussian": lambda: local(table=NUMBERS, removal="gaussian", budget=250),
    "loss": lambda: bs.explain_loss(score, TABLE[:ROWS], Y[:ROWS], TABLE[-1:], loss="squared"),
    "polars": lambda: local(table=enum(), budget=250),
    "sparse": lambda: local(table=sparse.csr_array(NUMBERS.to_numpy()), **NAMED),
    "slices": lambda: local(table=NUMBERS.to_numpy().reshape(N, 6, 1), axis=1, **NAMED),
}  # fmt: skip
WORDS = "heat HIDDEN_a clay HIDDEN_b HIDDEN_c"
PICTURE = NUMBERS.to_numpy()[:ROWS]


def of_words(texts):
    return [len(text) ** 1.5 for text in texts]


WITHOUT_ROWS = {
    "global": lambda: bs.explain_global(score, TABLE[:8], Y[:8], TABLE[-1:], loss="squared"),
    "game": lambda: bs.explain_game(
        lambda s: score(s * 1.0), 6, feature_names=list(NUMBERS), budget=40,
        engine=bs.Conjugate(prior_mean=PICTURE[0], prior_scale=1.0),
    ),
    "text": lambda: bs.explain_text(of_words, WORDS),
    "generation": lambda: bs.explain_generation(
        lambda prompts, answer: -np.log(of_words(prompts)), WORDS.split(), "Why?", answer="So.",
    ),
    "image": lambda: bs.explain_image(
        lambda images: score(images[:, 0]), PICTURE, segments=np.tile(list(NUMBERS), (ROWS, 1))
    ),
}  # fmt: skip


@cache
def made(name):
    return (WITH_ROWS | WITHOUT_ROWS)[name]()


def in_file(evidence):
    def content(part, path):
        part.save(path, evidence=evidence)
        np.testing.assert_array_equal(bs.load(path).interval(), part.interval())
        assert bs.load(path).diagnose().verdict
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))

    return content


def in_pickle(part, path):
    back = pickle.loads(content := pickle.dumps(part))
    assert back.to_frame().equals(part.to_frame())
    pairs = getattr(part, "interactions", None)
    return content + pickle.dumps((part.plot, pairs, pairs and pairs.plot, part.refits))


def words_of(draw, caption, width, height):
    """In place of a picture, which takes most of a page's time: all the words that it has."""
    draw(ax := Figure().add_subplot())
    labels = [*ax.get_xticklabels(), *ax.get_yticklabels(), *ax.figure.findobj(Text)]
    return Picture("", " ".join([caption, *(label.get_text() for label in labels)]))


def in_page(part, path, **options):
    with mock.patch.object(sections, "picture", words_of):
        part.report(path, **options)
    page = path.read_bytes()
    return page + b"".join(map(base64.b64decode, re.findall(rb"base64,([\w+/=]+)", page)))


WAYS = [in_file(True), in_file(False), in_pickle, pytest.param(in_page, marks=pytest.mark.slow)]
ways = pytest.mark.parametrize("way", WAYS, ids=["file", "answer", "pickle", "page"])


def found(content, texts, numbers):
    """The markers that these bytes hold. A text may be in a numpy array, as UTF-32."""
    forms = {text: (text.encode(), text.encode("utf-32-le")) for text in texts}
    # The numbers are told by their last digits, so round ones are no markers.
    numbers = [x for x in np.ravel(numbers).astype(float) if x != np.float32(x)]
    forms |= {x: (x.tobytes(), str(x).encode()) for x in numbers}
    return [marker for marker, each in forms.items() if any(form in content for form in each)]


@pytest.mark.parametrize("way", WAYS[1:], ids=["file", "pickle", "page"])  # it has no evidence
@pytest.mark.parametrize("name", WITH_ROWS | WITHOUT_ROWS)
def test_a_selection_holds_nothing_of_the_other_features(name, way, tmp_path):
    whole = made(name)
    kept = [whole.feature_names[j] for j in (2, 0)] if name == "generation" else KEPT
    content = way(whole.sel(feature=kept), tmp_path / "part")
    others = [j for j, feature in enumerate(whole.feature_names) if feature not in kept]
    assert found(content, kept, []) == kept
    assert not found(content, ["HIDDEN", "CELL"], NUMBERS.drop(columns=KEPT).to_numpy())
    assert not found(content, [], whole.values[..., others])


@ways
@pytest.mark.parametrize("name", WITH_ROWS)
def test_a_row_holds_nothing_of_the_other_rows(name, way, tmp_path):
    whole = made(name)
    content, others = way(whole[2], tmp_path / "part"), [0, 1, 3]
    texts = [marker for i in others for marker in (IDS[i], NUMBERS.index[i])]
    assert not found(content, texts, NUMBERS.to_numpy()[others])
    assert not found(content, [], np.setdiff1d(whole.values[others], whole.values[2]))
    if way is not in_page:
        assert found(content, [], NUMBERS.iloc[2])


@pytest.mark.parametrize("name", WITH_ROWS)
def test_an_answer_holds_nothing_of_the_background(name, tmp_path):
    content = in_file(False)(made(name), tmp_path / "answer")
    assert not found(content, IDS[ROWS:], NUMBERS.to_numpy()[ROWS:])


@ways
def test_an_output_holds_no_other_outputs_values(way, tmp_path):
    whole = local(three, NUMBERS[:8], order=2)
    content = way(whole[..., "y"], tmp_path / "part")
    assert not found(content, [], whole.values[..., [0, 2]])
    assert not found(content, [], whole.predictions[..., [0, 2]])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rule", "pipeline", "ensemble", "refits", "joined"])
def test_a_page_without_rows_names_nobody(name, tmp_path):
    for part in (made(name), made(name)[1]):
        assert not found(in_page(part, tmp_path / "page", rows=0), ["WHO", "CELL"], [])


def test_a_saved_selection_keeps_its_joint_posterior_and_the_sum_of_the_rest(tmp_path):
    whole = made("sampled")[0]
    whole.sel(feature=KEPT).save(tmp_path / "part")
    part, places = bs.load(tmp_path / "part"), [2, 0]
    ours, theirs = part.draws(20_000), whole.draws(20_000)[:, places]
    # An interquartile range of 20,000 draws has an error of 0.8%, and a difference of two 1.2%.
    for weights in ([1, 0], [0, 1], [1, 1]):
        ranges = [np.ptp(np.quantile(x @ weights, [0.25, 0.75])) for x in (ours, theirs)]
        assert ranges[0] == pytest.approx(ranges[1], rel=0.05)
    ax = part.plot.waterfall()
    assert ax.get_yticklabels()[-1].get_text() == "6 other features"
    assert sum(bar.get_width() for bar in ax.containers[0]) == pytest.approx(whole.values.sum())
    part["heat"].save(tmp_path / "less")
    less = bs.load(tmp_path / "less")
    assert less.values == whole.values[0]
    assert less.plot.waterfall().get_yticklabels()[-1].get_text() == "7 other features"
