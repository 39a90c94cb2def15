"""Keywords, results and errors."""

import json
import pickle
import shutil
import subprocess
from pathlib import Path

import boardcheck
import numpy as np
import pytest
from boardcheck._program import find
from conftest import DATA, DIGITS, FILES, FIXTURES, FLOAT, INT8, LABELS, NAMES, SCORES, TENSORS
from PIL import Image


def test_a_result_holds_what_the_program_finds():
    result = boardcheck.run(FLOAT, DIGITS, normalize="unit", min_accuracy=0.9)
    assert result.passed and result
    assert result.summary["top1_accuracy"] == np.mean(SCORES.argmax(1) == LABELS)
    assert [(check["name"], check["limit"]) for check in result.checks] == [("min-accuracy", 0.9)]
    np.testing.assert_allclose(result.scores, SCORES, atol=1e-5)
    np.testing.assert_array_equal(result.predictions, SCORES.argmax(1))
    np.testing.assert_array_equal(result.labels, LABELS)
    words = [find(), "run", FLOAT, "-d", DIGITS, "--normalize", "unit", "--min-accuracy", "0.9"]
    printed = subprocess.run(words, capture_output=True, text=True).stdout

    def untimed(text):
        return [line for line in text.strip().splitlines() if " ms" not in line]

    assert untimed(repr(result)) == untimed(printed)
    assert pickle.loads(pickle.dumps(result)).summary == result.summary


def test_quantized_scores_are_real_values():
    result = boardcheck.run(INT8, DIGITS)
    assert np.abs(result.scores - SCORES).mean() < 0.005
    np.testing.assert_array_equal(result.predictions, np.loadtxt(DATA / "digits-validation.txt"))


def test_a_result_is_no_baseline():
    with pytest.raises(TypeError, match="'baseline' takes a file's path"):
        boardcheck.run(INT8, DIGITS, baseline=boardcheck.run(INT8, DIGITS))


def test_a_failed_gate_is_a_result():
    result = boardcheck.run(INT8, DIGITS, min_accuracy="99%")
    assert not result.passed and not result
    assert result.checks[0]["message"] in " ".join(repr(result).split())


def test_a_job_that_cannot_be_done_raises_its_message_alone(capsys):
    with pytest.raises(boardcheck.Error, match=r"(?s)^[^\n]*labels.npy.*--label-offset is label_offset="):
        boardcheck.run(FLOAT, TENSORS, LABELS + 1)
    with pytest.raises(boardcheck.Error, match="^invalid value 'imagnet'"):
        boardcheck.run(FLOAT, DIGITS, normalize="imagnet")
    assert "error" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"min_acuracy": 1}, "Did you mean 'min_accuracy'"),
        ({"max_drop": 0}, r"It is for compare\(\), recover\(\)"),
        ({"bgr": "no"}, "'bgr' takes True or False"),
        ({"json": True}, "'json' takes a value"),
        ({"compute": []}, "'compute' is empty"),
        ({"json": "-"}, "'-' is no file"),
    ],
)
def test_a_slip_in_the_keywords_is_named(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        boardcheck.run(FLOAT, DIGITS, **keywords)


def test_values_of_every_kind_reach_the_program():
    shutil.copy(FLOAT, "-model.tflite")
    result = boardcheck.run(
        "-model.tflite",
        data_dir=DIGITS,
        tag="--verbose",
        mean=[-0.0],
        std=np.array([255], np.float32),
        cases=range(30),
        class_names=NAMES,
        min_recall={"zero": np.float32(0.1), "one": "20%"},
        ignore_exif=np.True_,
        bgr=False,
        threshold=None,
    )
    assert (result.record["tag"], result.record["data"]["ignore_exif"]) == ("--verbose", True)
    assert (result.summary["cases"], result.record["preprocessing"]["std"]) == (30, [255])
    assert [check["limit"] for check in result.checks] == [0.1, 0.2]
    Path("rows.csv").write_text("0,1,2\n5,1,1\n")
    runs = [boardcheck.run(FIXTURES / "run/echo.onnx", "rows.csv", header=it) for it in (True, False)]
    assert [len(run.scores) for run in runs] == [1, 2]


def test_files_that_are_asked_for_serve_the_result_too():
    result = boardcheck.run(INT8, DIGITS, json="run.json", html=Path("run.html"), save_outputs="scores.npy")
    assert result.record == json.loads(Path("run.json").read_text())
    assert result.html == Path("run.html").read_text()
    assert result.scores.shape == np.load("scores.npy").shape == (200, 10)


@pytest.mark.parametrize("keywords", [{}, {"json": "deep/er/run.json"}, {"no_pictures": True}])
def test_the_page_has_the_pictures(keywords, monkeypatch):
    Path("deep/er").mkdir(parents=True)
    shutil.copytree(DIGITS, "digits")
    results = [boardcheck.run(INT8, data, **keywords) for data in ("digits", with_labels(FILES))]
    monkeypatch.chdir("/")
    for result in results:
        assert ("data:image/png;base64" in result.html) != ("no_pictures" in keywords)
        assert result._repr_html_().startswith("<iframe") and "96.00%" in result._repr_html_()


def with_labels(files):
    return ((Image.open(file), int(file.parent.name)) for file in files)


def test_every_command_gives_its_record_and_its_page():
    results = {
        "comparison": boardcheck.compare(FLOAT, INT8, TENSORS, LABELS, max_drop=0.02),
        "verify": boardcheck.verify(INT8, compute="litert:reference", operators=[0]),
        "recovery": boardcheck.recover(FLOAT, INT8, TENSORS, LABELS, max_drop=0.05),
        "diagnosis": boardcheck.diagnose(INT8, with_labels(FILES[::4])),
        "benchmark": boardcheck.bench([INT8, FLOAT], TENSORS[:4], repeat=1, number=1, batch=[1]),
        "inspect": boardcheck.inspect(INT8, max_model_kb=64),
        "suite": boardcheck.check(DATA / "suite.toml", only=["float", "onnx"]),
    }
    for kind, result in results.items():
        assert result.passed and result.record["kind"] == kind, result
        assert result.html is None if kind == "diagnosis" else "digits" in result.html
    assert "min-agreement" in [check["name"] for check in results["suite"].checks]
    assert len(boardcheck.check(DATA / "suite.toml", list=True).record["tests"]) == 3
    assert results["comparison"].summary["cases"] == 200


def test_a_suite_with_a_broken_test_raises_with_the_others_results():
    Path("broken.tflite").write_text("no model")
    tests = "".join(f'[[test]]\nmodel = "{model}"\n' for model in (INT8, "broken.tflite"))
    Path("suite.toml").write_text(f'[defaults]\ndata = "{DIGITS}"\nmin-accuracy = 0.9\n{tests}')
    with pytest.raises(boardcheck.Error, match="broken.tflite") as raised:
        boardcheck.check("suite.toml")
    assert [test["result"] for test in raised.value.result.record["tests"]] == ["passed", "error"]
