"""Models packaged by mlflow or as ONNX give the scores of the right class."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import bayeshap as bs

RNG = np.random.default_rng(4)
X = pd.DataFrame(RNG.normal(size=(60, 3)), columns=["tide", "wind", "swell"])
LABELS = np.array([5, 1, 2])[np.digitize(X.tide + X.wind * X.swell, [-0.5, 0.5])]
CLASSIFIER = LogisticRegression().fit(X.to_numpy(), LABELS)
CELLS = X.to_numpy("float32")
EXPECTED = bs.explain(lambda x: CLASSIFIER.predict_proba(x), CELLS[:1], CELLS[1:9]).values


@pytest.fixture
def logged(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow

    def logged(model, **options):
        folder = str(tmp_path / "model")
        mlflow.sklearn.save_model(
            model, folder, serialization_format="cloudpickle", pip_requirements=[], **options
        )
        return mlflow.pyfunc.load_model(folder)

    return logged


@pytest.fixture(scope="module")
def session():
    import onnxruntime
    from onnx import parser

    onnxruntime.disable_telemetry_events()
    weights, biases = CLASSIFIER.coef_.ravel().tolist(), CLASSIFIER.intercept_.tolist()
    graph = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 15, "ai.onnx.ml": 1]>
        sea (float[N, 3] cells) => (int64[N] label, seq(map(int64, float)) chances) {{
            label, scores = ai.onnx.ml.LinearClassifier <classlabels_ints = [1, 2, 5],
                coefficients = {weights}, intercepts = {biases}, post_transform = "SOFTMAX"> (cells)
            chances = ai.onnx.ml.ZipMap <classlabels_int64s = [1, 2, 5]> (scores)
        }}""")
    return onnxruntime.InferenceSession(graph.SerializeToString())


@pytest.mark.slow
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_a_pyfunc_gives_the_chance_of_the_class_asked_for(logged, method):
    loaded = logged(CLASSIFIER, pyfunc_predict_fn=method)
    for model in (loaded, loaded.predict):
        result = bs.explain(model, CELLS[:1], CELLS[1:9], output=2)
        assert result.output_names == ["2"]
        np.testing.assert_allclose(result.values, EXPECTED[..., 1], atol=1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_a_signature_orders_the_columns_of_an_estimator_fitted_on_arrays(logged):
    from mlflow.models import infer_signature

    model = LinearRegression().fit(X.to_numpy(), X @ [1, 10, 100])
    loaded, turned = logged(model, signature=infer_signature(X)), X.iloc[:, ::-1]
    result = bs.explain(loaded, turned[:1], turned[1:])
    np.testing.assert_allclose(result.values, (turned[:1] - turned[1:].mean()) * [100, 10, 1])


@pytest.mark.slow
def test_an_explainer_follows_a_new_fit_of_the_estimator_in_a_pyfunc(logged):
    pyfunc = logged(LinearRegression().fit(X, X.tide))
    explainer = bs.Explainer(pyfunc, X)
    before = explainer.explain(X[:2]).values
    pyfunc.get_raw_model().fit(X, -X.tide)
    np.testing.assert_allclose(explainer.explain(X[:2]).values, -before, atol=1e-9)


def test_a_session_gives_its_scores_by_class(session):
    result = bs.explain(session, X[:1], X[1:9])
    assert result.output_names == ["1", "2", "5"]
    np.testing.assert_allclose(result.values, EXPECTED, atol=1e-5)
    with pytest.raises(ValueError, match="scores the classes 1, 2, 5"):
        bs.explain(session, X[:1], X[1:9], output=0)


@pytest.mark.parametrize("rows", [1, 2, 8])
def test_all_of_a_session_s_outputs_get_the_place_of_the_scores(session, rows):
    with pytest.raises(ValueError, match=r"model\(x\)\[1\]"):
        bs.explain(lambda x: session.run(None, {"cells": x}), CELLS[:rows], CELLS[-rows:])


@pytest.mark.parametrize(
    ("parts", "place"),
    [
        (lambda labels, scores: (scores, labels), "0"),
        (lambda labels, scores: [labels.astype(str), scores], "1"),
        (lambda labels, scores: (labels, labels.tolist(), scores), "2"),
        (lambda labels, scores: {"label": labels * 1.0, "chances": scores}, "'chances'"),
    ],
)
def test_an_error_points_to_the_scores_wherever_the_labels_stand(parts, place):
    def model(x):
        return parts(CLASSIFIER.predict(x), CLASSIFIER.predict_proba(x))

    with pytest.raises(ValueError, match=rf"model\(x\)\[{place}\]"):
        bs.explain(model, CELLS[:1], CELLS[1:9])
