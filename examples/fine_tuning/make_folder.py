"""Writes the first pictures of Fashion-MNIST as PNG files, with one subfolder for each class."""

import argparse
import gzip
from pathlib import Path

from PIL import Image

CLASSES = "t-shirt trouser pullover dress coat sandal shirt sneaker bag ankle-boot".split()
SIDE = 28


def write_part(source: Path, name: str, count: int, folder: Path) -> None:
    pixels = gzip.decompress((source / f"{name}-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((source / f"{name}-labels-idx1-ubyte.gz").read_bytes())[8:]
    for index, label in enumerate(labels[:count]):
        file = folder / CLASSES[label] / f"{index}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        picture = pixels[index * SIDE * SIDE : (index + 1) * SIDE * SIDE]
        Image.frombytes("L", (SIDE, SIDE), picture).save(file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--source", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--train", type=int, default=2000, help="pictures to train on")
    parser.add_argument("--val", type=int, default=2000, help="pictures from the test set")
    args = parser.parse_args()
    write_part(args.source, "train", args.train, args.folder / "train")
    write_part(args.source, "t10k", args.val, args.folder / "val")
