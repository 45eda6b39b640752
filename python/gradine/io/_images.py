"""Pictures, and folders of them, as a network's input."""

import operator
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core, _scope, _tensor
from .._info import info
from .._types import Shape
from ._state import PathLike

__all__ = [
    "ImageDataset",
    "ImageFolder",
    "ImageTask",
    "Preprocessing",
    "list_images",
    "read_image",
    "read_image_folder",
    "store_task",
    "stored_task",
]


class Preprocessing(NamedTuple):
    """From a picture to an example. The defaults are those of most networks from ImageNet."""

    #: (3, H, W) for red, green and blue, or (1, H, W) for grey.
    shape: Shape = (3, 224, 224)
    #: The largest part from the picture's middle that has the input's proportions, or all of it.
    fit: Literal["crop", "stretch"] = "crop"
    #: Values from 0 to 1 become (value - mean) / deviation. Each has one number for each channel,
    #: or one for all. Without any, they are ImageNet's.
    mean: Sequence[float] = ()
    deviation: Sequence[float] = ()


_IMAGENET = Preprocessing()


class ImageFolder(NamedTuple):
    """What `read_image_folder` found."""

    #: A label is a place in this list.
    classes: list[str]
    #: Each picture, with its label.
    train: list[tuple[Path, int]]
    validation: list[tuple[Path, int]]
    #: A line for each thing that was left out or assumed.
    notes: list[str]


class ImageTask(NamedTuple):
    """What it takes to use a classifier on pictures, beside the network."""

    classes: list[str]
    preprocessing: Preprocessing


def read_image(file: PathLike, preprocessing: Preprocessing = _IMAGENET) -> NDArray[np.float32]:
    """Decodes a picture, turns it upright, resizes and scales it."""
    return _tensor.to_result(_core.read_image(file, preprocessing))


def list_images(folder: PathLike) -> list[Path]:
    """Every picture at any depth below a folder, sorted by path, and not yet decoded."""
    return _core.list_images(folder)


def read_image_folder(
    folder: PathLike, *, validation_share: float = 0.2, seed: int = 0
) -> ImageFolder:
    """Lists a folder that has a subfolder for each class, with or without `train/` and `val/`.

    Where there is no `val/`, each picture is held out with the chance `validation_share`. Each is
    decoded once, so that all that are listed can be read.
    """
    threads = _scope.current().threads
    return ImageFolder(*_core.survey_image_folder(folder, validation_share, seed, threads))


class ImageDataset:
    """Labelled pictures, which are decoded as they are needed.

    In training, left and right change places with the chance `flip`, and an example shows from the
    share `crop` of its usual area to all of it.
    """

    def __init__(
        self,
        images: Sequence[tuple[PathLike, int]],
        preprocessing: Preprocessing = _IMAGENET,
        *,
        flip: float = 0.5,
        crop: float = 0.7,
    ) -> None:
        self._handle = _core.ImageDataset(images, preprocessing, flip, crop)
        self._shape, self._size = tuple(preprocessing.shape), len(images)

    def __len__(self) -> int:
        return self._size

    def batch(
        self, indices: Iterable[int], seed: int | None = None
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """These examples and their labels, decoded on the scope's threads.

        With a `seed`, such as the step, they are augmented, by that and their index alone.
        """
        numbers = [operator.index(index) for index in indices]
        examples = np.empty((len(numbers), *self._shape), np.float32)

        def load(index: int, example: NDArray[np.float32]) -> int:
            own = None if seed is None else (operator.index(seed) * self._size + index) % 2**64
            return self._handle.load(index, own, example)

        with ThreadPoolExecutor(_scope.current().threads or info().threads) as pool:
            return examples, np.fromiter(pool.map(load, numbers, examples), np.int64)


def store_task(task: ImageTask, metadata: MutableMapping[str, str]) -> None:
    """Writes the task into a model's metadata, where `gradine predict` looks for it."""
    metadata.update(_core.task_entries(task.classes, task.preprocessing))


def stored_task(metadata: Mapping[str, str]) -> ImageTask | None:
    """What `store_task` or `gradine train` left in a model's metadata, if anything."""
    own = {key: value for key, value in metadata.items() if key.startswith("gradine.")}
    found: Any = _core.stored_task(own)
    if found is None:
        return None
    classes, (shape, fit, mean, deviation) = found
    return ImageTask(classes, Preprocessing(tuple(shape), fit, tuple(mean), tuple(deviation)))
