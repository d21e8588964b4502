"""The workloads in Debian's libdarknet, which uses one thread."""

import ctypes
import math
import os
import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_float, c_int, c_void_p

from bench.measure import CLASSES, Job, Json, Step
from bench.peers.process import serve

LIBRARY = "/usr/lib/darknet/libdarknet.so"


class Matrix(ctypes.Structure):
    _fields_ = (("rows", c_int), ("cols", c_int), ("vals", POINTER(POINTER(c_float))))


class Data(ctypes.Structure):
    _fields_ = (
        ("w", c_int),
        ("h", c_int),
        ("X", Matrix),
        ("y", Matrix),
        ("shallow", c_int),
        ("num_boxes", c_void_p),
        ("boxes", c_void_p),
    )


def section(name: str, **options: object) -> str:
    return f"[{name}]\n" + "".join(f"{key}={value}\n" for key, value in options.items())


def layer_section(layer: Json) -> str:
    tail = {
        "activation": layer.get("activation", "linear"),
        "batch_normalize": int(layer.get("batchnorm", 0)),
    }
    match layer["type"]:
        case "conv":
            window = {"size": layer["size"], "stride": layer.get("stride", 1), "padding": layer["padding"]}
            return section("convolutional", filters=layer["filters"], **window, **tail)
        case "dense":
            return section("connected", output=layer["outputs"], **tail)
        case "maxpool":
            return section("maxpool", size=layer["size"], stride=layer["size"], padding=0)
        case "avgpool" | "softmax":
            return section(layer["type"])
    raise SystemExit(f"the darknet peer has no {layer['type']} layer")


def cfg_text(job: Job) -> str:
    spec, (rows, *shape) = job.spec(), job.input_shape()
    sgd = spec["network"]["optimizer"]
    size = dict(zip(("channels", "height", "width") if len(shape) == 3 else ("inputs",), shape, strict=True))
    net = section(
        "net", batch=rows, learning_rate=sgd["lr"], momentum=sgd["momentum"], decay=sgd["decay"], **size
    )
    return net + "".join(map(layer_section, spec["layers"]))


@contextmanager
def silenced_stderr() -> Iterator[None]:
    saved = os.dup(2)
    with open(os.devnull, "wb") as null:
        os.dup2(null.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def prepare(job: Job, _variant: str) -> Step:
    library = ctypes.CDLL(LIBRARY)
    library.parse_network_cfg.restype = c_void_p
    library.make_matrix.restype = Matrix
    with tempfile.NamedTemporaryFile("w") as cfg, silenced_stderr():  # darknet lists the layers there
        print(cfg_text(job), file=cfg, flush=True)
        network = c_void_p(library.parse_network_cfg(cfg.name.encode()))

    rows, *shape = job.input_shape()
    data = Data(X=library.make_matrix(rows, math.prod(shape)), y=library.make_matrix(rows, CLASSES))
    for row in range(rows):
        data.y.vals[row][row % CLASSES] = 1
        for column in range(data.X.cols):
            data.X.vals[row][column] = random.random()
    return lambda: library.train_network(network, data)


if __name__ == "__main__":
    serve("darknet", prepare, warm_up=False)  # a step can take seconds, so the first turn is the warm-up
