"""From labelled pictures to a classifier, a detector or a segmenter, as the program does it."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _scope
from .io._state import PathLike

__all__ = ["Predictor", "evaluate", "load", "train"]

#: One of the program's lines of JSON.
Row = dict[str, Any]


class _Listener:
    """Shows on standard error how the work goes. The library calls its methods."""

    def __init__(self, progress: bool, on_epoch: Callable[[Row], object] | None = None) -> None:
        self._progress, self._on_epoch = progress and sys.stderr is not None, on_epoch
        # A notebook is no terminal, but also lets a line be written over.
        self._redraws = self._progress and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._shown_at = time.monotonic()
        self._width = 0

    def _print(self, line: str, lasts: bool = True) -> None:
        stays = lasts or not self._redraws
        if not self._progress or not (lasts or self._is_due()):
            return
        start = "\r" if self._width else ""
        print(
            start + line.ljust(self._width), end="\n" if stays else "", file=sys.stderr, flush=True
        )
        self._width = 0 if stays else len(line)
        self._shown_at = time.monotonic()

    def _is_due(self) -> bool:
        return time.monotonic() - self._shown_at >= (0.2 if self._redraws else 5)

    def message(self, line: str) -> None:
        self._print(f"gradine: {line}")

    def download(self, file: str, done: int, total: int, is_done: bool) -> None:
        if max(done, total) >= 2**20:
            self._print(f"{file}: {done / 1e6:.1f} of {max(done, total) / 1e6:.1f} MB", is_done)

    def step(
        self, epoch: int, epochs: int, step: int, steps: int, loss: float, pace: float
    ) -> None:
        minutes, seconds = divmod(round(pace * (steps - step)), 60)
        where = f"epoch {epoch}/{epochs}  step {step}/{steps}"
        self._print(f"{where}  loss {loss:.4g}  {minutes}:{seconds:02} left", lasts=False)

    def epoch(self, text: str, row: str) -> None:
        self._print(text)
        if self._on_epoch is not None:
            self._on_epoch(json.loads(row))


def _as_text(value: object) -> bytes:
    if isinstance(value, bool | np.bool_):
        return b"true" if value else b"false"
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsencode(value)
    if isinstance(value, Iterable):
        return b",".join(map(_as_text, value))
    return str(value).encode()


def _flags(keywords: Mapping[str, object]) -> list[tuple[str, bytes]]:
    given = {name: value for name, value in keywords.items() if value is not None}
    return [("--" + name.replace("_", "-"), _as_text(value)) for name, value in given.items()]


def _in_scope(keywords: Mapping[str, object]) -> list[tuple[str, bytes]]:
    threads, precision, device = _scope.current()
    return _flags(
        {"threads": threads or None, "precision": precision, "device": device, **keywords}
    )


def train(
    *, progress: bool = True, on_epoch: Callable[[Row], object] | None = None, **flags: object
) -> Row:
    """Does what `gradine train` does. Its flags are the keywords: `val_share=0.1`, `resume=True`.

        gradine.train(data="blood-cells", out="cells.onnx", report="cells.html")

    Returns the row of the epoch that it has kept, and gives `on_epoch` that of each. On Ctrl-C, or
    an exception from `on_epoch`, the run saves its last step before that is raised.
    """
    return json.loads(_core.train(_in_scope(flags), _Listener(progress, on_epoch)))


def evaluate(*, progress: bool = True, **flags: object) -> Row:
    """Does what `gradine eval` does. Returns its last row, with the others under "classes"."""
    *classes, total = map(json.loads, _core.evaluate(_in_scope(flags), _Listener(progress)))
    return {**total, "classes": classes}


class Predictor:
    """A model that is ready for pictures, from `load`."""

    def __init__(self, handle: _core.Predictor) -> None:
        self._handle = handle
        self._lock = threading.Lock()
        #: "classify", "detect" or "segment".
        self.task: str = handle.task()
        #: In the order of the model's outputs, which is that of a mask's numbers.
        self.classes: list[str] = handle.classes()

    def predict(self, pictures: PathLike | Iterable[PathLike], **flags: object) -> list[Row]:
        """The rows of `gradine predict`, for files and for all pictures in folders.

        The keywords are `top`, `threshold`, `out` and `overwrite`. A file that cannot be read is an
        OSError.
        """
        paths = [pictures] if isinstance(pictures, str | os.PathLike) else list(pictures)
        with self._lock:
            return [json.loads(row) for row in self._handle.predict(paths, _flags(flags))]

    def mask(self, picture: PathLike) -> NDArray[np.uint8]:
        """A segmenter's class for each pixel of the picture, as (height, width)."""
        if self.task != "segment":
            raise ValueError(f"only a segmenter gives masks, and this model is made to {self.task}")
        with self._lock:
            height, width, classes = self._handle.mask(picture)
        return np.frombuffer(classes, np.uint8).reshape(height, width).copy()


def load(model: PathLike, *, progress: bool = True, **flags: object) -> Predictor:
    """Reads an ONNX file, a checkpoint or OWNER/NAME on the hub, as `gradine predict` does.

    The keywords are the flags for its input, such as `size`, and `threads`, `precision`, `device`.
    """
    return Predictor(_core.Predictor(_in_scope({"model": model, **flags}), _Listener(progress)))
