"""scikit-learn classifiers, as skl2onnx converts them."""

from typing import Any

import numpy as np
import onnx
from graph import save
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler

KINDS = {
    "logistic": LogisticRegression(),
    "forest": RandomForestClassifier(3, max_depth=3, random_state=0),
    "boosting": GradientBoostingClassifier(n_estimators=3, max_depth=2, learning_rate=0.5, random_state=0),
    "mlp": MLPClassifier((5,), solver="lbfgs", alpha=1, max_iter=2000, random_state=0),
    "scaled": make_pipeline(StandardScaler(), LogisticRegression()),
}
# Class labels, whether the scores pass through ZipMap, and the input's type.
VARIANTS: dict[str, tuple[list[Any], bool, Any]] = {
    "binary": ([-1, 1], True, np.float32),
    "named": (["ash", "elm", "oak"], True, np.float32),
    "plain": ([3, 5, 10], False, np.float32),
    "double": (["no", "yes"], False, np.float64),
}


def convert(name: str, estimator: Any, classes: list[Any], zipmap: bool, dtype: Any, gaps: bool) -> None:
    rows, indices = make_classification(
        80, 4, n_informative=4, n_redundant=0, n_classes=len(classes), random_state=1
    )
    rows = rows.astype(dtype)
    if gaps:
        rows[::3, 1] = np.nan
    estimator = clone(estimator).fit(rows, np.array(classes)[indices])
    model = to_onnx(estimator, rows[:1], name=name, options={"zipmap": zipmap})
    if model.graph.node[0].op_type == "TreeEnsembleClassifier" and not zipmap:
        # skl2onnx declares the input's type, which ONNX Runtime refuses for float64.
        model.graph.output[1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    model.opset_import.sort(key=lambda opset: opset.domain)
    save(name, model, rows[:16], classes=classes)


def fixed_batch() -> None:
    """Like ONNX Runtime's example model: exactly three rows, and more coefficients than features."""
    rows, labels = make_classification(80, 4, n_informative=4, n_redundant=0, n_classes=3, random_state=1)
    rows = rows.astype(np.float32)
    model = to_onnx(LogisticRegression().fit(rows, labels), rows[:1], name="fixed_batch")
    model.opset_import.sort(key=lambda opset: opset.domain)
    model.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("X", onnx.TensorProto.FLOAT, [3, 2]))
    save("fixed_batch", model, rows[:3, :2].copy(), classes=[0, 1, 2])


def write() -> None:
    for kind, estimator in KINDS.items():
        for variant, settings in VARIANTS.items():
            convert(f"{kind}_{variant}", estimator, *settings, gaps=False)
    tanh = clone(KINDS["mlp"]).set_params(activation="tanh")
    convert("mlp_tanh_double", tanh, [0, 1, 2], False, np.float64, gaps=False)
    fixed_batch()
    imputed = make_pipeline(SimpleImputer(), MinMaxScaler(), Normalizer(), LogisticRegression())
    convert("imputed", imputed, *VARIANTS["plain"], gaps=True)
