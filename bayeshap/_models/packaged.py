"""Models as they are packaged for serving: mlflow's pyfunc, and ONNX Runtime's session."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from bayeshap._core.checks import listing
from bayeshap._models.estimators import Signed, is_a

# The wrappers of these flavours hand the input to the model inside, and change no answer.
_FLAVOURS = ("sklearn", "xgboost", "lightgbm", "catboost", "statsmodels", "onnx", "transformers")
_ONNX_DTYPES = {"float": np.float32, "double": np.float64, "string": object}


def unpackaged(model: Any) -> Any:
    """The estimator inside a package. Anything else is returned as it is.

    A pyfunc has only `predict`, which gives a classifier's labels. The estimator has the scores.
    """
    owner = getattr(model, "__self__", model)
    if is_a(owner, "mlflow", "PyFuncModel"):
        with suppress(NotImplementedError):  # a model of the user's own code
            return _from_mlflow(owner)
    return Session(model) if is_a(model, "onnxruntime", "InferenceSession") else model


def _from_mlflow(pyfunc: Any) -> Any:
    flavour = pyfunc.metadata.flavors["python_function"]
    if flavour["loader_module"].removeprefix("mlflow.") not in _FLAVOURS:
        return pyfunc
    estimator, schema = unpackaged(pyfunc.get_raw_model()), pyfunc.metadata.get_input_schema()
    method = flavour.get("predict_fn", "predict")
    usual = method in ("predict", "predict_proba")
    by_name = schema is not None and schema.has_input_names() and not schema.is_tensor_spec()
    if by_name and not is_a(estimator, "transformers"):
        columns = [str(name) for name in schema.input_names()]
        # mlflow puts a table's columns in the signature's order, which the estimator may not know.
        if columns != list(getattr(estimator, "feature_names_in_", ())):
            return Signed(estimator, columns) if usual else pyfunc
    return estimator if usual else getattr(estimator, method)


class Session:
    """An ONNX graph as a function of a batch. It gives the graph's scores, without its labels."""

    def __init__(self, session: Any) -> None:
        self.session, outputs = session, session.get_outputs()
        self.scores = [one.name for one in outputs if "float" in one.type or "double" in one.type]
        if not self.scores:
            raise ValueError(
                f"The ONNX model's outputs, {listing(one.name for one in outputs)}, are labels "
                f"and not scores. Convert the model again with its probabilities as an output."
            )

    def predict(self, batch: Any) -> Any:
        inputs = self.session.get_inputs()
        names = [one.name for one in inputs]
        if len(inputs) > 1 and not set(names) <= set(getattr(batch, "columns", ())):
            raise ValueError(
                f"The ONNX model has the inputs {listing(names)}. Pass a DataFrame with those "
                f"columns, or a function that feeds the session and returns its scores."
            )
        feed = {}
        for one in inputs:
            kind = one.type.removeprefix("tensor(").removesuffix(")")
            given = np.asarray(batch[one.name] if len(inputs) > 1 else batch)
            cells = given.astype(_ONNX_DTYPES.get(kind, kind))
            feed[one.name] = cells[:, None] if cells.ndim < len(one.shape) else cells
        answers = self.session.run(self.scores, feed)
        return answers[0] if len(answers) == 1 else tuple(answers)
