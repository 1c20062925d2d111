import itertools
import re
import warnings
import zlib
from math import factorial

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.special import logit
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import bayeshap as bs

REVIEWS = {
    "a good film": "pos",
    "not bad at all": "pos",
    "very good and very funny": "pos",
    "not good at all": "neg",
    "a bad film": "neg",
    "very dull and not funny": "neg",
}
SENTENCE = "not a good film and not a very funny one at all"


@pytest.fixture(scope="module")
def sentiment():
    pipeline = make_pipeline(CountVectorizer(ngram_range=(1, 2)), LogisticRegression(C=10))
    return pipeline.fit(list(REVIEWS), list(REVIEWS.values()))


@pytest.fixture(scope="module")
def digits():
    data = load_digits()
    model = LogisticRegression(C=0.01, max_iter=300).fit(data.data[:300], data.target[:300])
    return data.images[300:], lambda images: model.predict_proba(images.reshape(-1, 64))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def brute_force(model, make_input, d):
    coalitions = list(itertools.product([False, True], repeat=d))
    values = dict(zip(coalitions, model([make_input(s) for s in coalitions]), strict=True))
    found = [0.0] * d
    for s, j in itertools.product(coalitions, range(d)):
        if not s[j]:
            weight = factorial(sum(s)) * factorial(d - 1 - sum(s)) / factorial(d)
            found[j] += weight * (values[(*s[:j], True, *s[j + 1 :])] - values[s])
    return np.array(found)


def texts_seen(text, **options):
    seen = []

    def model(texts):
        seen.extend(texts)
        return [len(t) for t in texts]

    return bs.explain_text(model, text, **options), seen


def images_seen(image, **options):
    seen = []

    def model(images):
        seen.extend(images)
        return images.reshape(len(images), -1).sum(axis=1, dtype=float)

    return bs.explain_image(model, image, **options), seen


@pytest.mark.parametrize("mask", [None, "very"])
def test_text_agrees_with_brute_force(sentiment, mask):
    words = SENTENCE.split()[:7]

    def make(s):
        return " ".join(filter(None, (w if k else mask for w, k in zip(words, s, strict=True))))

    result = bs.explain_text(sentiment, " ".join(words), mask=mask)
    truth = brute_force(sentiment.predict_proba, make, 7)
    np.testing.assert_allclose(result.values, truth, atol=1e-12)
    assert result.output_names == ["neg", "pos"]
    assert result.data == words


def test_text_output_link_budget_and_batches(sentiment):
    sizes = []

    def model(texts):
        sizes.append(len(texts))
        return sentiment.predict_proba(texts)

    result = bs.explain_text(model, SENTENCE, output=1, link="logit", budget=300)
    ends = logit(sentiment.predict_proba([SENTENCE, ""])[:, 1])
    assert result.values.sum() == pytest.approx(ends[0] - ends[1])
    assert sum(sizes) == result.n_evaluations <= 300
    assert max(sizes) <= 64


def test_the_default_budget_suits_a_slow_model():
    def erratic(texts):
        return [zlib.crc32(text.encode()) % 2 for text in texts]

    with pytest.warns(UserWarning, match="budget ran out"):
        result = bs.explain_text(erratic, " ".join("abcdefghijklmnop"))
    assert 2000 < result.n_evaluations <= 2048


@pytest.mark.slow
def test_text_intervals_hold_the_exact_values(sentiment):
    truth = bs.explain_text(sentiment, SENTENCE, output="pos", method="exact").values
    runs = (
        bs.explain_text(sentiment, SENTENCE, output="pos", budget=200, seed=s) for s in range(15)
    )
    held = [(low <= truth) & (truth <= high) for low, high in (run.interval() for run in runs)]
    assert np.mean(held) >= 0.9  # 180 intervals: three standard errors below 95%


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don't pay $1,000.50 (well-known).", ["Don't", "pay", "1,000.50", "well-known"]),
        ("  cafe\u0301\tnaïve\n\nहिन्दी! ", ["cafe\u0301", "naïve", "हिन्दी"]),
        ("好看 👍🏽👨\u200d👩\u200d👧🇳🇿", ["好", "看", "👍🏽", "👨\u200d👩\u200d👧", "🇳🇿"]),
    ],
)
def test_words_are_found_and_the_text_is_kept(text, tokens):
    result, seen = texts_seen(text)
    assert result.data == tokens
    assert seen[0] == text


def test_deleting_and_masking_leave_the_punctuation():
    assert set(texts_seen("Oh, so\nbad!")[1]) == {
        *("Oh, so\nbad!", ", so\nbad!", "Oh,\nbad!", "Oh, so\n!"),
        *("Oh,\n!", ", so\n!", ",\nbad!", ",\n!"),
    }
    assert set(texts_seen("so bad!", mask="_")[1]) == {"so bad!", "_ bad!", "so _!", "_ _!"}


@pytest.mark.parametrize(
    "tokens",
    [["I", "un", "do"], [(0, 0), (0, 1), (2, 4), (4, 6), (0, 0)], lambda text: ["I", "un", "do"]],
)
def test_own_tokens(tokens):
    result, seen = texts_seen("I undo it", tokens=tokens)
    assert result.feature_names == ["I", "un", "do"]
    assert {"I do it", "I un it", "undo it"} <= set(seen)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("tasty😀soup", None),
        ("tasty 😀😀soup and", None),
        ("iPhone和Android", None),
        ("one two,three", None),
        ("1 a,2 😀-c", None),
        ("so unbelievable", ["un", "believ", "able"]),
    ],
)
def test_deleting_never_glues_neighbours(text, tokens):
    for seen in texts_seen(text, tokens=tokens)[1]:
        assert all(word in text for word in re.findall(r"\w+(?:[-,]\w+)*", seen)), seen


def test_letters_and_ideographs_close_up():
    assert "AG" in texts_seen("ACG", tokens=list)[1]
    assert "好吗" in texts_seen("好看吗")[1]


@pytest.mark.parametrize(
    ("tokens", "parts", "between"),
    [
        (
            "sentences",
            ["Dr. Li paid 3.50, e.g. in cash.", '"Why?" he said.', "So did I.", "OK"],
            " ",
        ),
        ("sentences", ["it is dull .", "but fun !", "see it"], " "),
        ("sentences", ["1. Mix it", "2. Bake it in the U.S. style.", "- Eat"], "\n"),
        ("sentences", ["好看。", "真的\uff01"], ""),
        ("lines", ["a. b", "c"], " \r\n\n"),
        ("paragraphs", ["a.\nb", "c"], "\r\n \r\n\n"),
    ],
)
def test_larger_units(tokens, parts, between):
    assert texts_seen(between.join(parts) + "\n", tokens=tokens)[0].data == parts


def test_several_texts_each_with_its_target(sentiment, tmp_path):
    texts = ["a good film", "a bad film"]
    for target, labels in (("predicted", ["pos", "neg"]), (["neg", "neg"], ["neg", "neg"])):
        path = tmp_path / labels[0]
        results = bs.explain_text(sentiment, texts, target=target, checkpoint=path)
        for result, text, label in zip(results, texts, labels, strict=True):
            assert result.output_names == [label]
            expected = bs.explain_text(sentiment, text, output=label).values
            np.testing.assert_array_equal(result.values, expected)


def test_repeated_tokens_get_distinct_names():
    result, _ = texts_seen("a, a (1), a", tokens=["a", "a (1)", "a"])
    assert result.feature_names == ["a (2)", "a (1)", "a (3)"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (["two", None], {}, "list of strings"),
        (["two", "texts"], {"tokens": ["two"]}, "pass a function"),
        (" ?! ", {}, "no words"),
        ("undo", {"tokens": ["un", "##do"]}, "offset_mapping"),
        ("undo", {"tokens": [(0, 3), (2, 4)]}, "overlap"),
        ("undo", {"tokens": [101, 102]}, "must be a string or"),
        ("undo", {"tokens": "syllables"}, "must be a list"),
        ("undo", {"mask": True}, "mask must be"),
    ],
)
def test_text_refusals(text, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        texts_seen(text, **options)


def test_image_agrees_with_brute_force(digits):
    images, model = digits

    def make(s):
        return images[0] * np.kron(np.reshape(s, (4, 2)), np.ones((2, 4)))

    result = bs.explain_image(model, images[0], grid=(4, 2), fill=0)
    truth = brute_force(lambda batch: model(np.array(batch)), make, 8)
    np.testing.assert_allclose(result.values, truth, atol=1e-12)
    assert result.feature_names[:3] == ["r0c0", "r0c1", "r1c0"]


@pytest.mark.slow
def test_image_intervals_hold_the_exact_values(digits):
    images, model = digits
    held = []
    for image in images[:15]:
        options = {"grid": (4, 3), "fill": "blur", "output": int(model(image).argmax())}
        truth = bs.explain_image(model, image, method="exact", **options).values
        low, high = bs.explain_image(model, image, budget=200, **options).interval()
        held.append((low <= truth) & (truth <= high))
    assert np.mean(held) >= 0.9  # 180 intervals: three standard errors below 95%


@pytest.mark.parametrize("fill", ["mean", "blur", 3])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(7, 9), (7, 9, 1), (7, 9, 3), (3, 7, 9)])
def test_the_model_gets_the_users_shape_and_dtype(shape, dtype, fill):
    image = np.random.default_rng(0).integers(256, size=shape).astype(dtype)
    result, seen = images_seen(image, grid=2, fill=fill)
    assert {(one.shape, one.dtype) for one in seen} == {(shape, image.dtype)}
    np.testing.assert_array_equal(seen[0], image)
    gain = image.astype(float) - seen[1]
    gain = gain.sum(axis=0) if shape[0] == 3 else np.atleast_3d(gain).sum(axis=2)
    assert result.values[0] == pytest.approx(gain[:4, :5].sum())


def test_a_channel_axis_in_doubt_is_not_guessed_silently():
    for shape, reading in (((6, 12, 12), "channels, height"), ((3, 8, 4), "width, channels")):
        with pytest.warns(UserWarning, match=reading):
            images_seen(np.ones(shape), grid=2)
    with warnings.catch_warnings(action="error"):
        result, _ = images_seen(np.ones((3, 8, 4)), segments=np.eye(8, 4), fill=0)
    np.testing.assert_allclose(result.values, [84, 12])


def test_fills():
    image = np.random.default_rng(0).random((12, 12, 3)) * [1, 10, 100]
    removed = {fill: images_seen(image, grid=2, fill=fill)[1][1] for fill in ("mean", "blur")}
    np.testing.assert_allclose(removed["mean"][5, 5], image.mean(axis=(0, 1)))
    np.testing.assert_allclose(removed["blur"].mean(axis=(0, 1)), image.mean(axis=(0, 1)))
    assert 0 < removed["blur"][..., 2].std() < image[..., 2].std() / 4
    assert (images_seen(image, grid=2, fill=(1, 2, 3))[1][1] == [1, 2, 3]).all()
    assert (images_seen(image, grid=2, fill=image[::-1])[1][1] == image[::-1]).all()


def test_own_segments_and_those_that_equal_the_fill_cost_nothing():
    labels = np.array([[7, 7, -1], [3, 3, 9]])
    result, seen = images_seen(np.array([[1, 2, 4], [0, 0, 8]]), segments=labels, fill=0)
    assert result.feature_names == ["segment -1", "segment 3", "segment 7", "segment 9"]
    np.testing.assert_allclose(result.values, [4, 0, 3, 8])
    assert len(seen) == 8 + 2  # with repeats
    assert not images_seen(np.full((9, 9), 0.1))[0].values.any()


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        ("cat.png", {}, "Read a file first"),
        (np.ones((1, 8, 8, 3)), {}, "Pass one image"),
        (np.full((8, 8), np.nan), {}, "NaN"),
        (np.eye(8), {"grid": 9}, "finer than the image"),
        (np.eye(8), {"grid": 2, "segments": np.eye(8)}, "not both"),
        (np.eye(8), {"segments": 16}, "use grid="),
        (np.eye(8), {"segments": np.eye(8) / 2}, "whole numbers"),
        (np.eye(8), {"fill": "black"}, "fill must be"),
        (np.eye(8), {"fill": (1, 2)}, "fill has shape"),
        (np.eye(8, dtype=np.uint8), {"fill": 0.5}, "does not fit"),
        (np.eye(8, dtype=np.uint8), {"fill": 300}, "does not fit"),
    ],
)
def test_image_refusals(image, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        images_seen(image, **options)


def in_doubt(result):
    low, high = result.interval()
    return (low <= 0) & (high >= 0) & (high > low)


def test_text_plot_marks_the_words_in_doubt(sentiment):
    result = bs.explain_text(sentiment, SENTENCE + r", $\x$ 2", output="pos", budget=60)
    ax = result.plot.text()
    ax.figure.canvas.draw()
    assert 0 < in_doubt(result).sum() < len(result.values)
    assert [box.get_gid() == "in doubt" for box in ax.patches] == in_doubt(result).tolist()


def test_text_plot_wraps_sentences_between_words():
    text = " ".join(["The kitchen was spotless and the garden astonishingly quiet"] * 3) + ". Bad."
    ax = texts_seen(text, tokens="sentences")[0].plot.text()
    shown = [label.get_text() for label in ax.texts if not label.get_text().startswith("+")]
    assert len(shown) > 3
    assert " ".join(shown) == text


def test_a_long_text_shows_its_signal():
    def model(texts):
        return [3 * ("w7 " in t) + zlib.crc32(t.encode()) / 2**32 for t in texts]

    result = bs.explain_text(model, " ".join(f"w{j}" for j in range(40)), budget=200)
    marks = [box.get_gid() for box in result.plot.text().patches]
    assert in_doubt(result).sum() > 30
    assert marks.count("in doubt") <= 10
    assert marks.count("settled") == (~in_doubt(result)).sum()


def test_a_notebook_shows_the_text_as_escaped_html():
    result, _ = texts_seen("<b>so</b> & <i>on", tokens=["<b>so", "on"])
    for html in (result._repr_html_(), result.plot.text().figure._repr_html_()):
        assert "&lt;b&gt;so</span>" in html
        assert "&lt;/b&gt; &amp; &lt;i&gt;" in html
        assert "<i>" not in html


def test_image_plot_marks_the_segments_in_doubt(digits):
    images, model = digits
    result = bs.explain_image(
        model, images[0], grid=4, output=int(model(images[0]).argmax()), budget=60
    )
    ax = result.plot.image()
    ax.figure.canvas.draw()
    centres = np.array([(2 * column, 2 * row) for row in range(4) for column in range(4)]) + 0.5
    assert ax.collections[-1].get_offsets().tolist() == centres[in_doubt(result)].tolist()


def test_plots_of_the_wrong_kind_are_refused():
    result = bs.explain_game(lambda s: s.sum(axis=1), 2)
    for kind in ("text", "image"):
        with pytest.raises(TypeError, match=f"explain_{kind}"):
            getattr(result.plot, kind)()


def test_a_mask_joins_no_words_that_were_apart():
    assert {"tasty soup", "tasty"} <= set(texts_seen("tasty😀soup", mask="")[1])
    assert {"tasty UNK soup", "UNK UNK soup"} <= set(texts_seen("tasty😀soup", mask="UNK")[1])
    assert "ANNT" in texts_seen("ACGT", tokens=list, mask="N")[1]


def test_a_short_name_ends_a_sentence_and_a_short_month_does_not():
    text = "I saw Bob. 2 more came on Jan. 5 at noon."
    result = bs.explain_text(lambda texts: list(map(len, texts)), text, tokens="sentences")
    assert result.data == ["I saw Bob.", "2 more came on Jan. 5 at noon."]


def test_a_query_is_never_removed_and_is_saved(tmp_path):
    def overlap(pairs):
        return [len(set(query.split()) & set(text.split())) ** 2 for query, text in pairs]

    result = bs.explain_text(overlap, "tides follow the moon", query="moon tides", budget=14)
    result.save(tmp_path / "pair")
    result = bs.load(tmp_path / "pair").refine(overlap, budget=40)
    np.testing.assert_allclose(result.values, [2, 0, 0, 2], atol=1e-9)
    for pair in (("moon", "tides"), [("moon", "tides")]):
        with pytest.raises(TypeError, match="query="):
            bs.explain_text(overlap, pair)


@pytest.mark.parametrize("wrap", [bs.each, lambda one: lambda texts: list(map(one, texts))])
def test_a_model_s_own_error_on_a_text_gets_the_remedy(wrap):
    def picky(text):
        if len(text) > 20:
            raise RuntimeError("This model's maximum context length is 20.")
        return 1 / len(text)

    with pytest.raises(ZeroDivisionError, match="mask="):
        bs.explain_text(wrap(picky), "low tide")
    with pytest.raises(RuntimeError, match="has 29 characters"):
        bs.explain_text(wrap(picky), "low tide comes twice each day")
