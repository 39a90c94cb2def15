#!/usr/bin/env python3
"""Write tests/fixtures/images and tests/fixtures/data. Needs NumPy and Pillow.

Each image NAME has a NAME.pnm in expected/ with the pixels that Pillow decodes from it.
"""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

FIXTURES = Path(__file__).parent.parent / "tests" / "fixtures"
ORIENTATION_TAG = 0x0112


def encode(image: Image.Image, kind: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def wide_png(samples: np.ndarray) -> bytes:
    """A 16-bit RGB PNG, which Pillow reads but does not write."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, _ = samples.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    header = struct.pack(">IIBBBBB", width, height, 16, 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def images() -> dict[str, bytes]:
    random = np.random.default_rng(0)
    noise = random.integers(0, 256, (9, 19, 4), np.uint8)
    rgba, cmyk = (Image.frombytes(mode, (19, 9), noise.tobytes()) for mode in ("RGBA", "CMYK"))
    rgb, grey = rgba.convert("RGB"), rgba.convert("L")
    wide = random.integers(0, 1 << 16, (9, 19, 3), np.uint16)
    baseline = encode(rgb, "JPEG")
    tables = baseline.index(b"\xff\xdb")
    files = {
        "baseline.jpg": baseline,
        "padded-headers.jpg": baseline[:tables] + bytes(8) + baseline[tables:],
        "padded-end.jpg": baseline[:-2] + bytes(range(1, 30)) + baseline[-2:],
        "trailer.jpg": baseline + b"camera data",
        "full-chroma.jpg": encode(rgb, "JPEG", subsampling=0),
        "half-chroma.jpg": encode(rgb, "JPEG", subsampling=1),
        "progressive.jpg": encode(rgb, "JPEG", progressive=True),
        "restarts.jpg": encode(rgb, "JPEG", restart_marker_blocks=1),
        "grey.jpg": encode(grey, "JPEG"),
        "cmyk.jpg": encode(cmyk, "JPEG"),
        "dot.jpg": encode(rgb.resize((1, 1)), "JPEG"),
        "tall.jpg": encode(rgb.resize((1, 90)), "JPEG"),
        "png-named.JPEG": encode(rgb, "PNG"),
        "grey.png": encode(grey, "PNG"),
        "grey-alpha.png": encode(rgba.convert("LA"), "PNG"),
        "bilevel.png": encode(grey.convert("1"), "PNG"),
        "grey16.png": encode(Image.fromarray(wide[..., 0]), "PNG"),
        "rgb16.png": wide_png(wide),
        "alpha.png": encode(rgba, "PNG"),
        "palette.png": encode(rgb.quantize(13), "PNG", transparency=2),
        "wide.png": encode(rgb.resize((300, 1)), "PNG"),
        "rgb.bmp": encode(rgb, "BMP"),
        "palette.bmp": encode(rgb.quantize(13), "BMP"),
        "rgb.ppm": encode(rgb, "PPM"),
        "grey.pgm": encode(grey, "PPM"),
        "rgb.tif": encode(rgb, "TIFF", compression="tiff_lzw"),
        "grey16.tif": encode(Image.fromarray(wide[..., 0]), "TIFF"),
        "cmyk.tif": encode(cmyk, "TIFF"),
        "palette.tif": encode(rgb.quantize(13), "TIFF"),
        "bilevel.tif": encode(grey.convert("1"), "TIFF"),
        "lossless.webp": encode(rgba, "WEBP", lossless=True, exact=True),
        "lossy.webp": encode(rgb, "WEBP"),
        "palette.gif": encode(rgb.quantize(13), "GIF"),
    }
    small = rgb.crop((0, 0, 5, 3))
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[ORIENTATION_TAG] = orientation
        files[f"exif{orientation}.jpg"] = encode(small, "JPEG", exif=exif, subsampling=0, optimize=True)
    for kind in ("png", "webp", "tiff"):
        files[f"exif8.{kind}"] = encode(small, kind, exif=exif, lossless=True)
    return files


def decoded(data: bytes) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit grey.
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")


def write_arrays(folder: Path) -> None:
    """Three cases of shape [2, 2] that hold 0 to 11, with the labels 2, 0 and 1."""
    cases, labels = np.arange(12).reshape(3, 2, 2), np.array([2, 0, 1])
    for name in ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"):
        np.save(folder / f"cases-{name}.npy", cases.astype(name))
    np.save(folder / "cases-fortran-big-endian.npy", np.asfortranarray(cases.astype(">f4")))
    names = np.array(["cat", "dog", "élan"])[labels]
    np.save(folder / "labels-names.npy", names.astype(">U4"))
    np.save(folder / "labels-bytes.npy", np.char.encode(names, "utf-8"))
    np.save(folder / "labels-column.npy", labels[:, None].astype("f8"))
    np.save(folder / "labels-one-hot.npy", np.eye(3, dtype="f4")[labels])
    np.save(folder / "pickled.npy", names.astype(object))
    np.save(folder / "halves.npy", np.array([[-1.5, 65504, 2.0**-24, np.inf]], "f2"))
    np.savez(folder / "unnamed.npz", cases, labels)
    np.savez_compressed(folder / "keras.npz", x_train=-cases, y_train=labels * 0, x_test=cases, y_test=labels)
    np.savez(folder / "unclear.npz", spectra=cases, truth=labels)


def main() -> None:
    for folder in ("images/expected", "data"):
        (FIXTURES / folder).mkdir(parents=True, exist_ok=True)
    for name, data in images().items():
        (FIXTURES / "images" / name).write_bytes(data)
        decoded(data).save(FIXTURES / "images" / "expected" / f"{name}.pnm")
    write_arrays(FIXTURES / "data")


if __name__ == "__main__":
    main()
