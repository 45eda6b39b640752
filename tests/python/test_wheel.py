"""The wheel, in a new environment outside the checkout that has only NumPy."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gradine as gr

WHEEL = os.environ.get("GRADINE_WHEEL")
pytestmark = pytest.mark.skipif(WHEEL is None, reason="scripts/test-python sets GRADINE_WHEEL")


def output(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def carried():
    """The names of the libraries in the wheel, without their versions."""
    files = " ".join(zipfile.ZipFile(WHEEL).namelist()).lower()
    return set(re.findall(r"/lib(\w*[a-z](?:-cpp)?)\d*(?:-\S+)?\.so", files))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("environment")
    output(sys.executable, "-m", "venv", "--without-pip", home)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python"]
    output(*pip, "install", "--no-compile", WHEEL, f"numpy=={np.__version__}")
    return home


def test_the_program_trains(home):
    command = "train --data synthetic --steps 3 --batch 8 --json".split()
    report = json.loads(output(home / "bin/gradine", *command, cwd=home).splitlines()[-1])
    assert report["steps"] == 3 and 0 < report["loss"] < 10


def test_the_program_keeps_its_exit_status(home):
    assert gr.__version__ in output(home / "bin/python", "-m", "gradine", "info", cwd=home)
    assert subprocess.run([home / "bin/gradine", "--nonsense"], capture_output=True).returncode == 2


def test_the_example_prints_what_it_says(home):
    example = Path(shutil.copy(Path(__file__).parents[2] / "examples/expressions.py", home))
    printed = output(home / "bin/python", example, cwd=home)
    assert example.read_text().endswith(f"  # {printed}")


def test_it_carries_its_libraries_but_not_openmp(home):
    pictures = {"jpeg", "png", "gif", "webp", "webpdemux", "tiff"}
    for_tiff = {"deflate", "jbig", "lerc", "lzma", "zstd"}
    others = {"protobuf", "utf8proc", "xxhash", "csv", "pugixml", "yaml-cpp"}
    own = {"gradine", "gradine_io", "gradine_tasks"}
    assert carried() - {"gradine_cuda"} == own | pictures | for_tiff | others
    (package,) = home.glob("lib/*/site-packages/gradine")
    for binary in [package / "bin/gradine", *package.glob("_core*.so")]:
        needed = re.findall(r"(lib[\w+]+)\S* => (\S+)", output("ldd", binary))
        outside = {name for name, path in needed if not path.startswith(str(home))}
        assert "libgomp" in outside
        assert outside <= {"libc", "libm", "libgcc_s", "libstdc++", "libz", "libgomp"}


def test_it_carries_the_notices_of_what_it_carries():
    wheel = zipfile.ZipFile(WHEEL)
    names = wheel.namelist()
    notices = {Path(name).stem: wheel.read(name) for name in names if "/licenses/notices/" in name}
    libraries = {name for name in carried() if not name.startswith("gradine")}
    compiled_in = {"cli11", "fmt", "nanobind", "nlohmann-json", "onnx", "robin-map", "stb"}
    assert libraries
    for name in libraries | compiled_in:
        assert b"copyright" in notices[name].lower(), name
