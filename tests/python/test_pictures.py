"""`gradine predict` sees in a picture what Pillow sees."""

import io
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image, ImageOps

BUILD = Path(os.environ.get("GRADINE_BUILD", Path(__file__).parents[2] / "build/release"))
SIDE = 17  # From 16, Pillow interlaces a GIF.
VALUES = 3 * SIDE * SIDE


def noise(mode, seed=0):
    rng = np.random.default_rng(seed)
    if mode == "F":
        return Image.fromarray(rng.uniform(-0.5, 1.5, (SIDE, SIDE)).astype(np.float32))
    if mode.startswith("I"):
        dtype = {"I": "=i4", "I;16": "<u2", "I;16B": ">u2"}[mode]
        return Image.frombytes(mode, (SIDE, SIDE), rng.integers(0, 1024, SIDE**2).astype(dtype))
    picture = Image.frombytes(mode, (SIDE, SIDE), rng.bytes(4 * SIDE**2))
    if mode in ("P", "PA"):
        picture.putpalette(rng.bytes(768))
    return picture


def variants():
    """A format, a mode, and the options of `save`."""
    for form, modes in {
        "PNG": "1 L LA P RGB RGBA I;16",
        "JPEG": "L RGB CMYK",
        "WEBP": "L RGB RGBA",
        "TIFF": "1 L LA P PA RGB RGBA RGBX CMYK YCbCr I I;16 I;16B F",
        "BMP": "1 L P RGB RGBA",
        "GIF": "1 L P RGB",
        "PPM": "1 L RGB I;16",
    }.items():
        yield from ((form, mode, {}) for mode in modes.split())
    for compression in "tiff_lzw", "tiff_adobe_deflate", "packbits":
        for mode in "1", "P", "RGBA", "I;16", "F":
            yield "TIFF", mode, {"compression": compression, "strip_size": 64}
    yield from (("TIFF", "1", {"compression": fax}) for fax in ("group3", "group4"))
    yield from (("TIFF", mode, {"compression": "jpeg"}) for mode in ("L", "RGB", "YCbCr"))
    yield "TIFF", "RGB", {"big_tiff": True}
    yield "TIFF", "I;16", {"compression": "tiff_lzw", "tiffinfo": {317: 2}}  # A predictor
    yield "JPEG", "RGB", {"progressive": True}
    yield "WEBP", "RGBA", {"lossless": True}
    yield from ((form, "P", {"transparency": 7}) for form in ("PNG", "GIF"))
    for form in "PNG", "WEBP", "TIFF", "GIF":
        yield form, "RGB", {"save_all": True, "append_images": [noise("RGB", seed=1)]}
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        yield from ((form, "RGB", {"exif": exif}) for form in ("WEBP", "TIFF"))
        yield "TIFF", "YCbCr", {"exif": exif, "compression": "jpeg"}


def seen_by_pillow(data):
    """[3, H, W], upright and on white, with 1 for white."""
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if picture.mode[0] in "IF":
        return np.stack([np.asarray(picture) / (1 if picture.mode == "F" else 65535)] * 3)
    rgba = np.asarray(picture.convert("RGBA")).transpose(2, 0, 1) / 255
    return np.round(255 * (rgba[:3] * rgba[3] + 1 - rgba[3])) / 255


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    """A classifier whose logits are its input's values, and then a zero."""
    weight = numpy_helper.from_array(np.eye(VALUES, VALUES + 1, dtype=np.float32), "w")
    nodes = [helper.make_node("Flatten", ["x"], ["f"]), helper.make_node("Gemm", ["f", "w"], ["y"])]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3, SIDE, SIDE])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["n", VALUES + 1])
    graph = helper.make_graph(nodes, "mirror", [x], [y], [weight])
    path = tmp_path_factory.mktemp("model") / "mirror.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def seen_by_gradine(mirror, files):
    flags = f"--mean 0 --std 1 --top {VALUES + 1} --json".split()
    command = [BUILD / "bin/gradine", "predict", "--model", mirror, *flags, *files]
    for line in subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines():
        row = json.loads(line)
        logits = np.log(row["probabilities"])[np.argsort([int(name) for name in row["classes"]])]
        yield (logits[:-1] - logits[-1]).reshape(3, SIDE, SIDE)


def test_every_variant_is_read_as_pillow_reads_it(mirror, tmp_path):
    cases = list(variants())
    files = [tmp_path / f"{i}.jpg" for i in range(len(cases))]
    for file, (form, mode, options) in zip(files, cases, strict=True):
        noise(mode).save(file, form, **options)
    wrong = []
    for case, file, seen in zip(cases, files, seen_by_gradine(mirror, files), strict=True):
        # A fifth of a level of 16 bits; but libtiff and Pillow round YCbCr in their own ways.
        tolerance = 3e-6 + (1 / 255 if case == ("TIFF", "YCbCr", {}) else 0)
        if (error := np.abs(seen - seen_by_pillow(file.read_bytes())).max()) > tolerance:
            wrong.append((*case, error))
    assert not wrong
