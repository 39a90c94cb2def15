"""The operators of `ai.onnx.ml`, alone and as skl2onnx puts them together."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import numpy_helper
from skl2onnx import to_onnx
from sklearn import calibration, compose, ensemble, linear_model, neighbors, preprocessing, svm
from sklearn.datasets import make_classification
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from scripts.check_onnx.cases import MICROSOFT, ML, Case, Values, floats, from_runtime, grid

TRANSFORMS = [None, "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"]
TESTS = [f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]


def ml(operator: str, *inputs: Any, fixed: dict[str, Any] | None = None, **choices: Any) -> list[Case]:
    choices = {key: [value] for key, value in (fixed or {}).items()} | {"versions": (3,)} | choices
    return grid(f"{ML}.{operator}", *inputs, **choices)


def features() -> Iterator[Case]:
    v = Values("features")
    x, counts = v.normal(4, 3), v.integers(-1, 3, 4, 3)
    gaps = np.where(x > 0.5, np.nan, x.round()).astype(np.float32)
    for data in x, x.astype(np.float64), counts, x[0]:
        yield from ml("Scaler", data, offset=[[0.5], [1.0, 2.0, 3.0]], scale=[[2.0], [0.1, 0.2, -1.0]])
        yield from ml("Normalizer", data, norm=["MAX", "L1", "L2"])
        yield from ml("ArrayFeatureExtractor", data, [2, 0])
    yield from ml("Binarizer", x.round(), threshold=[None, 1.0])
    yield from ml(
        "Imputer", gaps, imputed_value_floats=[[7.0], [7.0, 8.0, 9.0]], replaced_value_float=[np.nan, 0.0]
    )
    yield from ml("Imputer", counts, imputed_value_int64s=[[7], [7, 8, 9]], replaced_value_int64=[-1, 0])
    for data in counts, x * 2, counts[0]:
        yield from ml("OneHotEncoder", data, cats_int64s=[[2, 0, 1], [3, 2, 1, 0, -1]], zeros=[None, 0, 1])
    yield from ml("FeatureVectorizer", x, x * 2, inputdimensions=[[3, 3], [2, 4]])
    targets: list[dict[str, Any]] = [
        {"values_int64s": [[5, 2**40, 7]], "default_int64": [None, 9]},
        {"values_floats": [[0.5, 1.5, 2.5]], "default_float": [None, 9.0]},
    ]
    for target in targets:
        yield from ml("LabelEncoder", counts, keys_int64s=[[2, 0, 1]], versions=(2, 4), **target)
        yield from ml("LabelEncoder", gaps, keys_floats=[[0.0, -1.0, np.nan]], versions=(2, 4), **target)
    tensors = {"keys_tensor": np.array([2, 0]), "values_tensor": floats(4, 5), "default_tensor": floats(6)}
    fixed = {key: numpy_helper.from_array(value) for key, value in tensors.items()}
    yield from ml("LabelEncoder", counts, fixed=fixed, versions=(4,))
    yield from grid(f"{MICROSOFT}.CDist", x, v.normal(5, 3), metric=["sqeuclidean", "euclidean"])


def stumps(prefix: str, ids: list[int], weights: list[float]) -> dict[str, Any]:
    """Two trees of one test each. Each leaf votes for `ids`."""
    votes = [(tree, leaf, each) for tree in (0, 1) for leaf in (1, 2) for each in ids]
    trees, leaves, targets = (list(column) for column in zip(*votes, strict=True))
    return {
        "nodes_treeids": [0, 0, 0, 1, 1, 1],
        "nodes_nodeids": [0, 1, 2] * 2,
        "nodes_featureids": [0, 0, 0, 1, 0, 0],
        "nodes_values": [0.0, 0.0, 0.0, 1.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0] * 2,
        "nodes_falsenodeids": [2, 0, 0] * 2,
        f"{prefix}_treeids": trees,
        f"{prefix}_nodeids": leaves,
        f"{prefix}_ids": targets,
        f"{prefix}_weights": weights[: len(votes)],
    }


def trees() -> Iterator[Case]:
    v = Values("trees")
    x = np.array([[a, b] for a in (-1, 0, 1, np.nan) for b in (0, 1, 2)], np.float32)
    tests: dict[str, Any] = {"nodes_modes": [[test, "LEAF", "LEAF"] * 2 for test in TESTS], "at_most": 30}
    tests["nodes_missing_value_tracks_true"] = [None, [1, 0, 0] * 2]

    def classifiers(fixed: dict[str, Any], bases: list[Any]) -> Iterator[Case]:
        choices = {"base_values": bases, "post_transform": TRANSFORMS} | tests
        yield from ml("TreeEnsembleClassifier", x, fixed=fixed, outputs=2, **choices)

    for weights in v.normal(12).tolist(), v.uniform(0, 0.5, 12).tolist():
        for ids in [0], [1]:
            fixed = stumps("class", ids, weights) | {"classlabels_int64s": [5, 7]}
            bases = [None, [0.1], [0.3, -0.4]]
            yield from classifiers(fixed, bases)
        # With votes for both of two classes, ONNX Runtime's label ignores the first class's score.
        fixed = stumps("class", [0, 1], weights) | {"classlabels_int64s": [5, 7]}
        for case in classifiers(fixed, bases):
            del case.model.graph.output[0], case.expected[0]
            yield case
        for ids in [0, 1, 2], [0, 2]:
            fixed = stumps("class", ids, weights) | {"classlabels_strings": ["a", "b", "c"]}
            bases = [None, [0.3, -0.4, 0.1]]
            yield from classifiers(fixed, bases)
        for count in 1, 2:
            fixed = stumps("target", list(range(count)), weights) | {"n_targets": count}
            choices: dict[str, Any] = {
                "base_values": [None, [0.3, -0.4][:count]],
                "post_transform": TRANSFORMS,
            }
            functions = [None, "AVERAGE", "MIN", "MAX"]
            yield from ml(
                "TreeEnsembleRegressor", x, fixed=fixed, aggregate_function=functions, **choices, **tests
            )


def linear() -> Iterator[Case]:
    v = Values("linear")
    x = v.normal(9, 3)
    for rows, classes in (1, 2), (2, 2), (3, 3):
        fixed: dict[str, Any] = {
            "coefficients": v.normal(rows * 3).tolist(),
            "intercepts": v.normal(rows).tolist(),
        }
        yield from ml("LinearRegressor", x, fixed=fixed, targets=[rows], post_transform=TRANSFORMS)
        fixed["classlabels_ints"] = [5, 7, 9][:classes]
        yield from ml(
            "LinearClassifier", x, fixed=fixed, outputs=2, multi_class=[0, 1], post_transform=TRANSFORMS
        )
    kernels: dict[str, Any] = {"kernel_type": [None, "POLY", "RBF", "SIGMOID"], "post_transform": TRANSFORMS}
    kernels["kernel_params"] = [[0.4, 0.5, 3.0]]
    for classes in 2, 3, 4:
        pairs = classes * (classes - 1) // 2
        fixed = {"classlabels_ints": [5, 7, 9, 11][:classes], "rho": v.normal(pairs).tolist()}
        weights = v.normal(classes * 3).tolist()
        yield from ml(
            "SVMClassifier", x, fixed=fixed, outputs=2, coefficients=[weights], kernel_params=[[0.0] * 3]
        )
        fixed |= {"vectors_per_class": [2] * classes, "support_vectors": v.normal(classes * 6).tolist()}
        fixed["coefficients"] = v.normal((classes - 1) * classes * 2).tolist()
        yield from ml("SVMClassifier", x, fixed=fixed, outputs=2, **kernels)
        fixed |= {"prob_a": v.normal(pairs).tolist(), "prob_b": v.normal(pairs).tolist()}
        yield from ml("SVMClassifier", x, fixed=fixed, outputs=2, **kernels)
    fixed = {"coefficients": v.normal(3).tolist(), "rho": [0.3]}
    yield from ml(
        "SVMRegressor", x, fixed=fixed, n_supports=[0], one_class=[None, 1], kernel_params=[[0.0] * 3]
    )
    fixed |= {"n_supports": 3, "support_vectors": v.normal(9).tolist()}
    yield from ml("SVMRegressor", x, fixed=fixed, one_class=[None, 1], **kernels)


def estimators() -> Iterator[Case]:
    steps = {
        "one hot": preprocessing.OneHotEncoder(handle_unknown="ignore"),
        "one hot of known": preprocessing.OneHotEncoder(drop="first"),
        "ordinal": preprocessing.OrdinalEncoder(),
        "target": preprocessing.TargetEncoder(target_type="continuous"),
        "bins": preprocessing.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"),
        "binarizer": preprocessing.Binarizer(),
        "power": preprocessing.PowerTransformer(),
    }
    models: dict[str, Any] = {
        "SVC": svm.SVC(),
        "SVC of pairs": svm.SVC(decision_function_shape="ovo", kernel="poly"),
        "SVC with probabilities": svm.SVC(probability=True, random_state=0),
        "NuSVC": svm.NuSVC(kernel="linear"),
        "calibrated SVC": calibration.CalibratedClassifierCV(svm.SVC(), cv=2),
        "isotonic": calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2, method="isotonic"),
        "one against the rest": OneVsRestClassifier(linear_model.LogisticRegression()),
        "AdaBoost": ensemble.AdaBoostClassifier(n_estimators=3, random_state=0),
        "neighbours": neighbors.KNeighborsClassifier(weights="distance", p=1),
    }
    for name, step in steps.items():
        columns = compose.make_column_transformer((step, [0, 1]), remainder="passthrough")
        models[name] = make_pipeline(columns, linear_model.LogisticRegression())
    for classes in [3, 8], ["ash", "elm", "oak"]:
        rows, indices = make_classification(
            60, 4, n_informative=4, n_redundant=0, n_classes=len(classes), random_state=1
        )
        rows[:, :2] = rows[:, :2].round().clip(-1, 1)
        rows = rows.astype(np.float32)
        for name, estimator in models.items():
            if name == "target" and len(classes) > 2:
                continue
            with warnings.catch_warnings(action="ignore"):
                model = to_onnx(estimator.fit(rows[:50], np.array(classes)[indices[:50]]), rows[:1])
            yield from_runtime(f"{name}, {len(classes)} classes", "scikit-learn", model, [rows[50:]])


def cases() -> Iterator[Case]:
    for group in features, trees, linear, estimators:
        yield from group()
