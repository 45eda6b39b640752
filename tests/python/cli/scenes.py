"""Pictures of coloured rectangles, with their boxes and their masks, in the working folder."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = ["red", "green", "blue"]


def write_scenes(split, count, size=(48, 64), seed=0, objects=2):
    """Writes boxes/SPLIT in COCO's format, and masks/SPLIT. Returns the COCO file."""
    random = np.random.default_rng(seed)
    for folder in (f"boxes/{split}", f"masks/{split}/images", f"masks/{split}/masks"):
        Path(folder).mkdir(parents=True)
    images, annotations = [], []
    for i in range(count):
        pixels = random.integers(0, 90, (*size, 3), np.uint8)
        mask = np.zeros(size, np.uint8)
        for _ in range(objects):
            label = int(random.integers(3))
            height, width = map(int, random.integers(12, 26, 2))
            y, x = int(random.integers(size[0] - height)), int(random.integers(size[1] - width))
            pixels[y : y + height, x : x + width] = 40 + 200 * np.eye(3, dtype=np.uint8)[label]
            mask[y : y + height, x : x + width] = label + 1
            box = {"bbox": [x, y, width, height], "area": width * height, "iscrowd": 0}
            ids = {"id": len(annotations) + 1, "image_id": i, "category_id": 10 * label + 1}
            annotations.append(ids | box)
        images.append({"id": i, "file_name": f"{i:02}.png", "width": size[1], "height": size[0]})
        for folder in (f"boxes/{split}", f"masks/{split}/images"):
            Image.fromarray(pixels).save(f"{folder}/{i:02}.png")
        Image.fromarray(mask).save(f"masks/{split}/masks/{i:02}.png")
    categories = [{"id": 10 * i + 1, "name": name} for i, name in enumerate(CLASSES)]
    file = Path(f"boxes/{split}/_annotations.coco.json")
    file.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    Path("masks/classes.txt").write_text("\n".join(["ground", *CLASSES]))
    return file


def write_splits(**options):
    write_scenes("train", 48, **options)
    return write_scenes("val", 12, seed=1, **options)
