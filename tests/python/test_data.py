"""Every form of data gives the scores that LiteRT gives for the same cases."""

import io
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import boardcheck
import numpy as np
import pytest
from conftest import DIGITS, FILES, FIXTURES, FLOAT, INT8, LABELS, NAMES, PIXELS, SCORES, TENSORS
from PIL import Image

ECHO = FIXTURES / "run/echo.onnx"
IMAGES = [Image.fromarray(pixels) for pixels in PIXELS]


class Tensor:
    """Like PyTorch's, NumPy cannot take it until it is detached."""

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __len__(self):
        return len(self.array)

    def __iter__(self):
        return iter(self.array)

    def __getitem__(self, index):
        return Tensor(self.array[index])

    def detach(self):
        return self

    def cpu(self):
        return self.array


class MapStyle:
    """It has no end but its length."""

    def __len__(self):
        return len(IMAGES)

    def __getitem__(self, index):
        return IMAGES[index % len(self)], int(LABELS[index % len(self)])


class RandomSampler:
    pass


class ClassLabel:
    def __init__(self, names):
        self.names = names


class Labelled(list):
    """Rows with the `features` of a Hugging Face data set."""

    def __init__(self, names, labels):
        super().__init__(
            {"id": 7, "img": it, "digit": label} for it, label in zip(IMAGES, labels, strict=True)
        )
        self.features = {"id": None, "img": None, "digit": ClassLabel(names)}


def batches(values, size=48):
    return [values[start : start + size] for start in range(0, len(values), size)]


def encoded(image):
    image.save(file := io.BytesIO(), "png")
    return {"bytes": file.getvalue(), "path": None}


def pairs(inputs, labels):
    return {"data": zip(inputs, labels, strict=True)}


FORMS = {
    "array": lambda: {"data": TENSORS, "labels": LABELS},
    "x and y": lambda: {"data": {"x": TENSORS, "y": LABELS}},
    "tuple": lambda: {"data": (TENSORS, LABELS)},
    "list": lambda: {"data": [TENSORS, LABELS]},
    "tuple of lists": lambda: {"data": (FILES, list(LABELS))},
    "strided": lambda: {"data": np.asfortranarray(TENSORS.astype(">f8")), "labels": LABELS.tolist()},
    "tensor": lambda: {"data": Tensor(TENSORS), "labels": Tensor(LABELS)},
    "pixels": lambda: {"data": PIXELS, "labels": np.eye(10)[LABELS], "normalize": "unit"},
    "scaled pixels": lambda: {**pairs(TENSORS, LABELS), "normalize": "unit"},
    "folder": lambda: {"data": DIGITS, "labels": iter(LABELS)},
    "cases": lambda: pairs(TENSORS, LABELS),
    "one-hot cases": lambda: pairs(TENSORS, np.eye(10)[LABELS]),
    "batches": lambda: pairs(batches(TENSORS), batches(LABELS)),
    "batches of one": lambda: pairs(batches(TENSORS, 1), batches(LABELS, 1)),
    "one-hot batches": lambda: pairs(batches(TENSORS), batches(np.eye(10)[LABELS])),
    "loader": lambda: {"data": [[Tensor(x), Tensor(y)] for x, y in FORMS["batches"]()["data"]]},
    "plain batches": lambda: {"data": batches(list(zip(IMAGES, LABELS, strict=True)))},
    "batches apart": lambda: {"data": batches(TENSORS), "labels": LABELS},
    "cases apart": lambda: {"data": list(TENSORS), "labels": LABELS},
    "images": lambda: {"data": MapStyle()},
    "image batches": lambda: pairs(batches(IMAGES), batches(LABELS.tolist())),
    "other modes": lambda: pairs([it.convert(["RGBA", "P"][at % 2]) for at, it in enumerate(IMAGES)], LABELS),
    "paths": lambda: pairs(map(str, FILES), LABELS),
    "names": lambda: {**pairs(IMAGES, [NAMES[label] for label in LABELS]), "class_names": NAMES},
    "rows": lambda: {
        "data": ({"image": encoded(x), "label": y} for x, y in zip(IMAGES, LABELS, strict=True))
    },
    "row batches": lambda: {
        "data": (
            {"id": y, "mask": x * 0, "pixel_values": x, "labels": y} for x, y in FORMS["batches"]()["data"]
        )
    },
    "class labels": lambda: {"data": Labelled(NAMES, LABELS)},
    "class labels in another order": lambda: {
        "data": Labelled(NAMES[::-1], 9 - LABELS),
        "class_names": NAMES,
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_of_data(form):
    result = boardcheck.run(FLOAT, **FORMS[form]())
    np.testing.assert_allclose(result.scores, SCORES, atol=1e-5)
    np.testing.assert_array_equal(result.labels, LABELS)


def test_images_and_arrays_may_differ_in_size():
    sized = [image.resize((8 + at // 5, 8 + at // 7)) for at, image in enumerate(IMAGES[::5])]
    for at, image in enumerate(sized):
        Path("images").mkdir(exist_ok=True)
        image.save(f"images/{at:03}.png")
    expected = boardcheck.run(FLOAT, "images", normalize="unit").scores
    planes = [np.asarray(image.convert("RGB")).transpose(2, 0, 1) for image in sized]
    for data in sized, map(np.asarray, sized), planes:
        np.testing.assert_array_equal(
            boardcheck.run(FLOAT, data, batched=False, normalize="unit").scores, expected
        )


def test_a_data_sets_classes_go_by_name_if_the_model_has_names():
    model, rows = FIXTURES / "onnx/mlp_named.onnx", np.eye(3, 4, dtype=np.float32)
    data = Labelled([], LABELS)
    data[:] = [{"x": row, "digit": 2 - at} for at, row in enumerate(rows)]
    data.features["digit"].names = ["oak", "elm", "ash"]
    assert boardcheck.run(model, data).labels.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"data": []}, "holds no cases"),
        ({"data": SimpleNamespace(sampler=RandomSampler()), "labels": LABELS}, "the loader shuffles"),
        ({"data": set(FILES), "labels": LABELS}, "a set has no order"),
        ({"data": dict.fromkeys(range(99), 0)}, r"holds 0, 1, 2, 3, 4, \.\.\.:"),
        ({"data": 3}, "not int"),
        ({"data": {"train": range(3)}}, "holds train"),
        ({"data": [np.zeros((5, 9, 9))]}, "give batched=True"),
        ({"data": [(IMAGES[0], 0)], "batched": True}, "single case"),
        ({"data": [(IMAGES[0], 0, 0)]}, "3 parts"),
        ({"data": [(IMAGES[0], 0), IMAGES[1]]}, "2 cases have 1 labels"),
        ({"data": [(TENSORS[0], 0), (PIXELS[0], 0)]}, "case 1 is uint8"),
        ({"data": [{"image": IMAGES[0], "label": 0, "target": 1}]}, "choose with 'label_column'"),
        ({"data": [{"a": TENSORS[0], "b": TENSORS[0], "label": 0}]}, "may be a or b"),
        ({"data": Labelled(NAMES, LABELS - 1)}, "label -1"),
        ({"data": Labelled(NAMES[:5], LABELS // 2)}, "class_names="),
        ({"data": TENSORS, "labels": LABELS[1:]}, "199 labels for 200 cases"),
        ({"data": TENSORS * 2 - 1, "normalize": "signed"}, "leave it out"),
        ({"data": [TENSORS[0], TENSORS[1] - 0.5], "normalize": "signed"}, "other values"),
    ],
)
def test_what_is_unclear_is_asked(keywords, message):
    with pytest.raises((TypeError, ValueError, boardcheck.Error), match=message):
        boardcheck.run(FLOAT, **keywords)


def test_the_model_tells_a_batch_from_a_row_that_is_as_long_as_its_labels():
    rows = np.eye(3, dtype=np.float32)
    assert boardcheck.run(ECHO, zip(rows, rows, strict=True)).labels.tolist() == [0, 1, 2]
    assert boardcheck.run(ECHO, [(rows, np.array([0, 1, 1]))]).labels.tolist() == [0, 1, 1]


def test_several_labels_and_rows_of_a_table():
    rows = [{"x": 0.9, "y": 0.8, "z": 0.1, "labels": {0, 1}}, {"x": 0.2, "y": 0.1, "z": 0.7, "labels": {1}}]
    result = boardcheck.run(ECHO, rows, multi_label=True, score_kind="probabilities")
    assert result.labels.tolist() == [[1, 1, 0], [0, 1, 0]]
    assert result.predictions.tolist() == [[1, 1, 0], [0, 0, 1]]


class Column(list):
    def map(self, function):
        return Column(map(function, self))


class Table(dict):
    """As pandas'."""

    @property
    def columns(self):
        return list(self)

    def copy(self):
        return Table(self)

    def to_csv(self, path, index):
        rows = [self.columns, *zip(*self.values(), strict=True)]
        Path(path).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def test_a_tables_numbered_columns_are_no_case_and_its_paths_start_here():
    table = Table(enumerate(np.eye(3)))
    assert len(boardcheck.run(ECHO, table).scores) == 3
    assert boardcheck.run(ECHO, (table, [0, 1, 2])).summary["top1_accuracy"] == 1
    IMAGES[0].save("first.png")
    table = Table(file=Column(["first.png"]), label=[0])
    np.testing.assert_allclose(boardcheck.run(FLOAT, table, normalize="unit").scores, SCORES[:1], atol=1e-5)
    assert table["file"] == ["first.png"]


def test_several_inputs_go_by_name():
    model, file = FIXTURES / "data/formats/minus.onnx", FIXTURES / "data/formats/minus.npz"
    arrays = {
        port["name"]: np.load(file)[port["name"]] for port in boardcheck.inspect(model).record["inputs"]
    }
    expected = np.subtract(*arrays.values())
    rows = [{name: arrays[name][at] for name in reversed(arrays)} for at in range(len(expected))]
    for data in arrays, rows:
        np.testing.assert_array_equal(boardcheck.run(model, data).scores, expected)
    assert boardcheck.compare(lambda a, b: a - b, model, arrays, exact=True)


def test_a_mapped_array_is_read_in_place_but_a_part_of_it_is_not():
    np.save("mapped.npy", TENSORS)
    mapped = np.load("mapped.npy", mmap_mode="r")
    assert boardcheck.run(FLOAT, mapped).record["data"]["path"].endswith("mapped.npy")
    np.testing.assert_allclose(boardcheck.run(FLOAT, mapped[::-1]).scores, SCORES[::-1], atol=1e-5)
    changed = np.load("mapped.npy", mmap_mode="c")
    changed[0] = TENSORS[-1]
    np.testing.assert_allclose(boardcheck.run(FLOAT, changed).scores[0], SCORES[-1], atol=1e-5)


def test_memory_does_not_grow_with_the_data():
    script = f"""
import boardcheck, numpy, tracemalloc
tracemalloc.start()
cases = ((numpy.full((1000, 1000), 50 + at, numpy.uint8), 0) for at in range(100))
boardcheck.run("{INT8}", cases, normalize="unit", iterations=1)
print(tracemalloc.get_traced_memory()[1])"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 20e6
