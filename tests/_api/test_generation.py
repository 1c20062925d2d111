"""`explain_generation` on scoring functions, with `span`, `zoom` and what shows the answer."""

import pickle

import numpy as np
import pytest
from matplotlib import pyplot

import bayeshap as bs

FACTS = {
    "builder": "Ines Roth built it. She was young.",
    "weather": "It rained.",
    "date": "It opened in 1902.",
    "rumour": "Some say Ines did not.",
}
ANSWER = "Ines Roth, 1902"


def by_word(prompts, answer):
    """A word is likelier the more often the prompt has it, and each leans on the one before."""
    counts = [[str(p).count(word.strip(",")) for word in answer.split()] for p in prompts]
    logits = 3.0 * np.array(counts) - 2
    logits[:, 1:] += 0.5 * logits[:, :-1]
    return -np.logaddexp(0, -logits)


def cited(model=by_word, context=FACTS, **options):
    return bs.explain_generation(model, context, "Who?", **{"answer": ANSWER} | options)


def exact(words, passages=None):
    passages = np.array(list(FACTS.values()) if passages is None else passages)

    def game(coalitions):
        return by_word([" ".join(passages[kept]) for kept in coalitions], ANSWER)[:, words].sum(1)

    return bs.explain_game(game, len(passages), method="exact").values


def prompts_of(context, *arguments, **options):
    seen = set()

    def score(prompts, answer):
        seen.update(prompts)
        return [-len(prompt) for prompt in prompts]

    return bs.explain_generation(score, context, *arguments, answer="Yes", **options), seen, score


def test_the_values_are_those_of_the_answer_s_log_probability():
    result = cited()
    assert (result.answer, result.stop_reason) == (ANSWER, "exact")
    assert (result.feature_names, result.data) == (list(FACTS), list(FACTS.values()))
    assert result.output_names is None
    np.testing.assert_allclose(result.values, exact(slice(None)), atol=1e-9)
    assert result.evaluations()["value"][1] == pytest.approx(result.predictions)


@pytest.mark.parametrize(
    "model",
    [
        lambda prompts, answer: by_word(prompts, answer).sum(axis=1),
        bs.each(lambda prompt, answer: by_word([prompt], answer)[0].tolist(), concurrency=2),
        bs.each(lambda prompt: by_word([prompt], ANSWER).sum()),
    ],
)
def test_every_kind_of_scoring_function(model):
    np.testing.assert_allclose(cited(model).values, exact(slice(None)), atol=1e-9)


def test_passages_leave_no_gaps_and_the_question_stays():
    seen = prompts_of(["A.", "B.", "C."], "Q?", template="<{context}|{question}>")[1]
    contexts = ["", "A.", "B.", "C.", "A.\n\nB.", "A.\n\nC.", "B.\n\nC.", "A.\n\nB.\n\nC."]
    assert seen == {f"<{context}|Q?>" for context in contexts}
    result, seen, _ = prompts_of("One {x}. Two.", "Q?")
    assert result.feature_names == ["One {x}.", "Two."]
    assert "Two.\n\nQuestion: Q?\nAnswer:" in seen
    assert prompts_of(["", "A.", "A."])[0].feature_names == ["", "A. (1)", "A. (2)"]


@pytest.mark.parametrize("options", [{}, {"method": "exact"}, {"order": 2}])
def test_a_span_is_explained_with_no_call(options):
    result = cited(**options)
    for part, words in (("Ines Roth", slice(2)), ((11, 15), slice(2, 3)), ("oth", slice(1, 2))):
        span = result.span(part)
        assert (span.stop_reason, span.n_evaluations) == ("exact", result.n_evaluations)
        np.testing.assert_allclose(span.values, exact(words), atol=1e-9)
    np.testing.assert_allclose(span.span(ANSWER).values, result.values, atol=1e-9)


def test_a_span_s_summary_names_its_part():
    span = cited(answer="Ines {Roth} 1902").span("{Roth}")
    assert "Log-probability of '{Roth}':" in repr(span.summary())


def test_an_answer_given_as_tokens_tells_where_they_stand():
    def score(prompts, answer):
        return by_word(prompts, answer)[:, [0, 0, 1, 2]] * [0.5, 0.5, 1, 1]

    result = cited(score, answer=["In", "es", " Roth,", " 1902"])
    np.testing.assert_allclose(result.span("Ines").values, exact(slice(1)), atol=1e-9)
    with pytest.raises(ValueError, match="one in all"):
        cited(lambda prompts, answer: by_word(prompts, answer).sum(1)).span("Ines")


def many_passages(seed):
    rng = np.random.default_rng(seed)
    return [f"{n} " + " ".join(rng.choice(ANSWER.split() + 9 * ["so"], 2)) for n in range(11)]


@pytest.mark.slow
def test_the_intervals_of_spans_hold_their_exact_values():
    held = []
    for seed in range(12):
        passages = many_passages(seed)
        span = cited(context=passages, budget=60, seed=seed).span("Ines Roth")
        low, high = span.interval()
        truth = exact(slice(2), passages)
        held.append((low - 1e-9 <= truth) & (truth <= high + 1e-9))
    # Three standard errors below 95%, were only a third of the 132 values independent.
    assert np.mean(held) > 0.85


@pytest.mark.parametrize("options", [{"noisy": True}, {"method": "permutation", "budget": 200}])
def test_spans_of_other_methods_add_up(options):
    span = cited(context=many_passages(0), **{"budget": 60} | options).span("1902")
    assert span.values.sum() == pytest.approx(span.predictions - span.base_values)
    assert (abs(span.values - exact(slice(2, 3), many_passages(0))) < 5 * span.std + 1e-3).all()


def test_a_saved_span_is_refined_with_its_template(tmp_path):
    def chat(context, question):
        return [{"role": "system", "content": context}, {"role": "user", "content": question}]

    passages = many_passages(1)[:7]
    cited(context=passages, template=chat, budget=30).span("Ines Roth").save(tmp_path / "cited")
    loaded = bs.load(tmp_path / "cited")
    with pytest.raises(ValueError, match="template="):
        loaded.refine(by_word, budget=140)
    with pytest.raises(ValueError, match="not the model"):
        loaded.refine(lambda *given: 2 * by_word(*given), budget=140, template=chat)
    refined = pickle.loads(pickle.dumps(loaded.refine(by_word, budget=140, template=chat)))
    np.testing.assert_allclose(refined.values, exact(slice(2), passages), atol=1e-9)
    np.testing.assert_allclose(refined.span("1902").values, exact([2], passages), atol=1e-9)
    refined.save(tmp_path / "small", evidence=False)
    assert bs.load(tmp_path / "small").answer == ANSWER
    with pytest.raises(ValueError, match="evidence=False"):
        bs.load(tmp_path / "small").span("1902")


def test_a_checkpoint_serves_only_its_own_answer(tmp_path):
    calls = []

    def counted(prompts, answer):
        calls.extend(prompts)
        return by_word(prompts, answer)

    options = {"context": many_passages(2), "budget": 60, "checkpoint": tmp_path / "run"}
    first = cited(counted, **options)
    calls.clear()
    again = cited(counted, **options)
    np.testing.assert_array_equal(again.span("1902").values, first.span("1902").values)
    assert len(calls) < 30  # which check that the model is the same
    with pytest.raises(ValueError, match="other data"):
        cited(counted, **options, answer="Ines Roth, 1903")


def test_zoom_goes_from_passages_to_sentences_to_words(tmp_path):
    result = cited().span("Roth")
    sentences = result.zoom(by_word, 1)
    assert sentences.feature_names[:3] == ["Ines Roth built it.", "She was young.", "weather"]
    sentences.save(tmp_path / "zoomed")
    words = bs.load(tmp_path / "zoomed").zoom(by_word, "Ines Roth built it.", budget=300)
    assert words.feature_names[:5] == ["Ines", "Roth", "built", "it", "She was young."]
    assert words.top(1).index[0] == "Roth"
    assert (words.base_values, words.predictions) == (result.base_values, result.predictions)
    with pytest.raises(ValueError, match="can't be cut finer: 'Roth'"):
        words.zoom(by_word, ["Roth"])


def test_the_coarser_game_is_a_restriction_of_the_finer():
    result, seen, score = prompts_of(["Go, now!", "Why? So."])
    coarse = set(seen)
    seen.clear()
    finer = result.zoom(score)
    assert finer.feature_names == ["Go", "now", "Why?", "So."]
    assert coarse < seen


def test_zoom_cuts_a_patch_into_four():
    image = np.zeros((8, 8))
    image[1, 6], image[7, 0] = 3, 1

    def brightness(images):
        return images.sum(axis=(1, 2))

    result = bs.explain_image(brightness, image, grid=2, fill=0).zoom(brightness, 1)
    assert result.feature_names == [
        "r0c0",
        "r0c1.nw",
        "r0c1.ne",
        "r0c1.sw",
        "r0c1.se",
        "r1c0",
        "r1c1",
    ]
    np.testing.assert_allclose(result.values, [0, 0, 3, 0, 0, 1, 0], atol=1e-9)
    assert result.zoom(brightness, 1).top(1).index[0] == "r0c1.ne.sw"
    with pytest.raises(TypeError, match="explain_text"):
        bs.explain_game(lambda s: s.sum(axis=1), 2).zoom(brightness)


def test_sources_shows_each_word_s_values():
    ax = cited().plot.sources()
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["Ines", "Roth", "1902"]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == list(FACTS)
    shown = {
        text.get_position(): float(text.get_text().replace("\N{MINUS SIGN}", "-"))
        for text in ax.texts
    }
    assert shown[2, 2] == pytest.approx(exact([2])[2], abs=0.05)
    pyplot.close(ax.figure)


def test_pages_show_the_question_and_the_answer_as_text(tmp_path):
    result = bs.explain_generation(by_word, FACTS, "Who <i>?", answer="<b> Ines").span("Ines")
    result.report(tmp_path / "page.html")
    for page in (result._repr_html_(), (tmp_path / "page.html").read_text()):
        assert "Who &lt;i&gt;?" in page
        assert "&lt;b&gt; <mark>Ines</mark>" in page
        assert "It opened in 1902." in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"answer": None}, "answer="),
        ({"answer": " "}, "answer is empty"),
        ({"template": "{context}"}, "{question}"),
        ({"template": '{context} {question} {"a": 1}'}, "brace twice"),
        ({"template": lambda context, question: 3}, "chat messages"),
        ({"context": []}, "no text"),
        ({"context": [{"role": "user"}]}, "must be a string"),
        ({"tokens": "lines"}, "already a player"),
        ({"model": "a name"}, "pipeline"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cited(**options)


def test_a_span_must_be_in_the_answer_once():
    result = cited(answer="so so soon")
    for part, message in (("so", r"\(0, 2\), \(3, 5\)"), ("no", "not in"), ((4, 40), "between")):
        with pytest.raises(ValueError, match=message):
            result.span(part)
    with pytest.raises(ValueError, match="the answer 'soon'"):
        bs.compare(result, result.span("soon"))
