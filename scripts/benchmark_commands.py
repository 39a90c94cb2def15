#!/usr/bin/env python3
"""Times whole commands in CPU seconds, and prints that table of docs/performance.md.

    scripts/benchmark_commands.py BINARY PHOTOS LABELS --diagnose MODEL --layers FLOAT QUANTIZED --small MODEL

The models of --diagnose and --layers take ImageNet's preprocessing, and that of --small takes 8-bit pixels.
Large photographs, progressive ones and sound are made on the way. Needs GNU time.
"""

import argparse
import itertools
import tempfile
import time
import wave
from pathlib import Path

import benchmark_peer as peer
import numpy as np
import onnx
from benchmark import heading, row
from gnu_time import cost
from PIL import Image

IMAGENET = ["--crop", peer.CROP, "--resampler", "pillow-bicubic", "--normalize", "imagenet"]
CAMERA = (4000, 3000)
RATE, CLIPS = 16_000, 5_000
ROUNDS = 3


def labelled(
    folder: Path, photos: Path, labels: Path, count: int, size: tuple[int, int] | None
) -> list[object]:
    """The flags for `count` photographs. Noise stands in for the detail that an enlarged one lacks."""
    folder.mkdir()
    random, lines = np.random.default_rng(0), []
    for case, line in zip(range(count), itertools.cycle(labels.read_text().splitlines())):
        name, label = line.split()
        image = Image.open(photos / name).convert("RGB")
        pixels = np.asarray(image.resize(size) if size else image)
        noisy = pixels + random.integers(-3, 4, pixels.shape, np.int16)
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(folder / f"{case}.jpg", quality=90)
        lines.append(f"{case}.jpg {label}\n")
    folder.with_suffix(".txt").write_text("".join(lines))
    return ["-d", folder, "-l", folder.with_suffix(".txt")]


def write_sound(model: Path, clips: Path) -> None:
    """Clips of one second, and so small a model that reading them is most of the work."""
    random = np.random.default_rng(0)
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
        sound (float[1, 1, {RATE}] clip) => (float[1, 8] scores) {{
            bands = Conv <strides = [80]> (clip, filters)
            loud = Relu (bands)
            means = GlobalAveragePool (loud)
            scores = Flatten (means)
        }}"""
    parsed = onnx.parser.parse_model(text)
    filters = random.normal(size=(8, 1, 80)).astype(np.float32)
    parsed.graph.initializer.append(onnx.numpy_helper.from_array(filters, "filters"))
    onnx.save(parsed, model)
    clips.mkdir()
    for case in range(CLIPS):
        with wave.open(str(clips / f"{case}.wav"), "wb") as clip:
            clip.setparams((1, 2, RATE, 0, "NONE", ""))
            clip.writeframes(random.integers(-9000, 9000, RATE, np.int16).tobytes())


def sound_loop(model: Path, clips: Path) -> list[int]:
    """What users write today."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, predictions = onnxruntime.InferenceSession(model, options), []
    for path in sorted(clips.iterdir()):
        with wave.open(str(path)) as clip:
            samples = np.frombuffer(clip.readframes(RATE), np.int16).astype(np.float32) / 32768
        predictions.append(int(session.run(None, {"clip": samples[None, None]})[0].argmax()))
    return predictions


def against_script(name: str, binary: Path, model: Path, data: Path, *flags: object) -> None:
    """The script is timed without starting Python."""
    script = sound_loop if model.suffix == ".onnx" else peer.whole_run
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(cost(binary, "run", model, "-d", data, "--jobs", 1, *flags, may_fail_checks=True))
        start = time.process_time()
        script(model, data)
        theirs.append(time.process_time() - start)
    row(name, *min(ours), min(theirs), min(ours)[0] / min(theirs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("binary", "photos", "labels", "--diagnose", "--small"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--layers", type=Path, nargs=2)
    given = parser.parse_args()
    binary, source = given.binary.resolve(), (given.photos, given.labels)

    heading("Job", "CPU seconds", "MiB", "A script's seconds", "Ratio")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        if given.diagnose:
            for job, count, size in [("eight of 12 megapixels", 8, CAMERA), ("500 photographs", 500, None)]:
                data = labelled(work / str(count), *source, count, size)
                row(
                    f"`diagnose`, {job}",
                    *cost(binary, "diagnose", given.diagnose, *data, may_fail_checks=True),
                )
        if given.layers:
            words = ["compare", *given.layers, "--layers", "-d", given.photos, "-l", given.labels]
            row("`compare --layers`", *cost(binary, *words, *IMAGENET, may_fail_checks=True))
        if given.small:
            (progressive := work / "progressive").mkdir()
            for photo in given.photos.iterdir():
                Image.open(photo).save(progressive / f"{photo.stem}.jpg", quality=90, progressive=True)
            against_script("`run`, progressive JPEGs", binary, given.small, progressive, "--crop", peer.CROP)
        write_sound(work / "sound.onnx", work / "clips")
        against_script(f"`run`, {CLIPS:,} WAV clips", binary, work / "sound.onnx", work / "clips")


if __name__ == "__main__":
    main()
