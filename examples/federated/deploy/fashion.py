"""Fashion-MNIST, from Debian's dataset-fashion-mnist, and two ways to share it out."""

import gzip
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

FOLDER = Path("/usr/share/datasets/fashion-mnist")
IMAGES_HEADER, LABELS_HEADER = 16, 8
SPLITS = ("even", "skewed")
SORTED_SHARE = 0.9

Images = NDArray[np.uint8]
Labels = NDArray[np.int32]


def _read(name: str, header: int) -> NDArray[np.uint8]:
    return np.frombuffer(gzip.decompress((FOLDER / name).read_bytes()), np.uint8, offset=header)


def load(part: Literal["train", "t10k"]) -> tuple[Images, Labels]:
    images = _read(f"{part}-images-idx3-ubyte.gz", IMAGES_HEADER).reshape(-1, 1, 28, 28)
    return images, _read(f"{part}-labels-idx1-ubyte.gz", LABELS_HEADER).astype(np.int32)


def share_out(sites: int, split: str, rows: int | None = None) -> list[tuple[Images, Labels]]:
    """The first `rows` training rows, in equal shares. A skewed split deals nine in ten in order of class."""
    images, labels = load("train")
    order = np.random.default_rng(0).permutation(len(labels[:rows]))
    by_class, by_chance = np.split(order, [int(len(order) * SORTED_SHARE) if split == "skewed" else 0])
    by_class = by_class[np.argsort(labels[by_class], kind="stable")]
    shares = map(np.concatenate, zip(np.array_split(by_class, sites), np.array_split(by_chance, sites)))
    return [(images[share], labels[share]) for share in shares]
