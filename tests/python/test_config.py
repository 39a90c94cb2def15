"""Data in memory, for a model with Hugging Face's files beside it."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import boardcheck
import numpy as np
import pytest
from conftest import FIXTURES

MODEL, BARE = "hub/model.onnx", "bare/model.onnx"
NAMES = ["oak", "elm", "ash"]
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 3, 4, 4), np.uint8)


@pytest.fixture(autouse=True)
def models(scratch):
    for model in MODEL, BARE:
        Path(model).parent.mkdir()
        shutil.copy(FIXTURES / "config/fixed.onnx", model)
    steps = {"do_resize": True, "do_center_crop": True, "do_rescale": True, "do_normalize": True}
    steps |= {"size": {"shortest_edge": 8}, "crop_size": {"height": 4, "width": 4}, "resample": 2}
    steps |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "rescale_factor": 1 / 255}
    steps |= {"image_processor_type": "MobileNetV2ImageProcessor"}
    Path("hub/preprocessor_config.json").write_text(json.dumps(steps))
    config = {"model_type": "mobilenet_v2", "id2label": dict(enumerate(NAMES))}
    Path("hub/config.json").write_text(json.dumps(config))


class DatasetFolder:
    """As torchvision's."""

    root, target_transform = "photos", None

    def __init__(self, classes, cases=PIXELS):
        self.classes, self.cases = sorted(classes), cases
        self.samples = [(f"photos/{name}/0.png", label) for label, name in enumerate(self.classes)]

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.cases[index], self.samples[index][1]


class Wrapped(list):
    """As a Subset or a DataLoader."""

    def __init__(self, dataset):
        super().__init__(dataset[at] for at in range(len(dataset)))
        self.dataset = dataset


@pytest.mark.parametrize(
    "keywords", [{}, {"normalize": "signed"}, {"mean": [127.5] * 3, "std": 127.5}, {"mean": 0.5, "std": 0.5}]
)
def test_tensors_from_0_to_1_are_normalized_once_and_not_cropped_again(keywords):
    ready = PIXELS / np.float32(127.5) - 1
    expected = boardcheck.run(BARE, ready).scores
    np.testing.assert_array_equal(boardcheck.run(MODEL, ready).scores, expected)
    np.save("unit.npy", PIXELS / np.float32(255))
    for data in np.load("unit.npy"), np.load("unit.npy", mmap_mode="r"):
        np.testing.assert_allclose(boardcheck.run(MODEL, data, **keywords).scores, expected, atol=1e-5)


def test_larger_tensors_get_the_crop_and_other_models_get_tensors_as_they_are():
    large = PIXELS.repeat(2, 2).repeat(2, 3)
    expected = boardcheck.run(MODEL, large).scores
    np.testing.assert_array_equal(boardcheck.run(MODEL, large / np.float32(255)).scores, expected)
    unit = PIXELS / np.float32(255)
    expected = boardcheck.run(BARE, unit).scores
    np.testing.assert_array_equal(boardcheck.run(MODEL, unit, model_config="none").scores, expected)


@pytest.mark.parametrize("keyword", ["model_config", "model_config_b"])
def test_a_callable_gets_the_steps_of_files_elsewhere(keyword):
    seen = []
    boardcheck.compare(lambda x: seen.append(x) or x.mean((2, 3)), BARE, PIXELS, **{keyword: "hub"})
    assert np.min(seen) < 0


def test_an_image_folders_classes_go_by_name():
    folder = DatasetFolder(NAMES)
    joined = Wrapped(folder)
    joined.dataset = SimpleNamespace(datasets=[folder, Wrapped(folder)])
    for data in folder, Wrapped(Wrapped(folder)), joined:
        assert boardcheck.run(MODEL, data).labels.tolist() == [2, 1, 0]
    assert boardcheck.run(BARE, folder, model_config="hub").labels.tolist() == [2, 1, 0]
    assert boardcheck.run(MODEL, folder, model_config="none").labels.tolist() == [0, 1, 2]
    assert boardcheck.run(MODEL, folder, labels_are="indices").labels.tolist() == [0, 1, 2]
    with pytest.raises(boardcheck.Error, match="give labels_are='indices'"):
        boardcheck.run(MODEL, DatasetFolder(["oaks", "elms", "ashes"]))
    folder.samples = [(path, (label + 1) % 3) for path, label in folder.samples]
    assert boardcheck.run(MODEL, folder).labels.tolist() == [1, 2, 0]


def test_either_sides_names_count():
    for sides in (BARE, MODEL), (MODEL, BARE):
        with pytest.raises(boardcheck.Error, match="'ashes'"):
            boardcheck.compare(*sides, DatasetFolder(["oaks", "elms", "ashes"]))


def test_a_column_of_labels_keeps_its_names():
    column = Wrapped([0, 1, 2])
    column.features = SimpleNamespace(names=sorted(NAMES))
    assert boardcheck.run(MODEL, PIXELS[:3], column).labels.tolist() == [2, 1, 0]


def test_numbers_in_another_order_are_asked_about():
    folder = DatasetFolder("012")
    assert boardcheck.run(MODEL, folder).labels.tolist() == [0, 1, 2]
    folder.classes, folder.samples = list("021"), [(f"photos/{it}/0.png", at) for at, it in enumerate("021")]
    with pytest.raises(ValueError, match="label 1 stands for the class '2'"):
        boardcheck.run(BARE, folder)
    assert boardcheck.run(BARE, folder, labels_are="names").labels.tolist() == [0, 2, 1]
    assert boardcheck.run(BARE, folder, labels_are="indices").labels.tolist() == [0, 1, 2]
