"""Fashion-MNIST, from Debian's dataset-fashion-mnist."""

import gzip
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

FOLDER = Path("/usr/share/datasets/fashion-mnist")
IMAGES_HEADER, LABELS_HEADER = 16, 8

Images = NDArray[np.uint8]
Labels = NDArray[np.int32]


def _read(name: str, header: int) -> NDArray[np.uint8]:
    return np.frombuffer(gzip.decompress((FOLDER / name).read_bytes()), np.uint8, offset=header)


def load(part: Literal["train", "t10k"]) -> tuple[Images, Labels]:
    images = _read(f"{part}-images-idx3-ubyte.gz", IMAGES_HEADER).reshape(-1, 1, 28, 28)
    return images, _read(f"{part}-labels-idx1-ubyte.gz", LABELS_HEADER).astype(np.int32)
