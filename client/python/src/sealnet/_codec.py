"""Bodies: JSON, and safetensors with the other fields in its metadata."""

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

Fields = dict[str, Any]
Array = NDArray[Any]
Record = TypeVar("Record")
FilePath = str | os.PathLike[str]

JSON = "application/json"
SAFETENSORS = "application/x-safetensors"
DARKNET_WEIGHTS = "application/x-darknet-weights"
TINYMAIX = "application/x-tinymaix"
BYTES = "application/octet-stream"


def given(**fields: Any) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


def path_segment(identifier: str) -> str:
    if not identifier.strip("."):
        raise ValueError(f"{identifier!r} is not an id")
    return quote(identifier, safe="")


def record(kind: type[Record], fields: Fields) -> Record:
    """A dataclass from a reply, which may hold more fields than this version knows."""
    known = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in fields.items() if name in known})


def _plain(value: object) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")


def to_json(fields: Mapping[str, Any]) -> str:
    return json.dumps(fields, default=_plain, allow_nan=False)


def as_values(values: ArrayLike, name: str) -> Array:
    """float32, but for uint8, which the daemon divides by 255."""
    array = np.asarray(values)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array if array.dtype == np.uint8 else array.astype("<f4", copy=False)


def as_labels(labels: ArrayLike) -> Array:
    array = np.asarray(labels)
    if array.dtype.kind not in "iub":
        raise TypeError(f"labels must be integers, not {array.dtype}; whole outputs go in `truth`")
    return array.astype("<i8", copy=False)


def tensors(labels: ArrayLike | None = None, **values: ArrayLike | None) -> dict[str, Array]:
    arrays = {name: as_values(array, name) for name, array in given(**values).items()}
    return arrays if labels is None else arrays | {"labels": as_labels(labels)}


def pack(tensors: Mapping[str, Array], metadata: dict[str, str]) -> bytes:
    # safetensors copies an array's memory as it lies, whatever its strides.
    in_order = {name: np.ascontiguousarray(array) for name, array in tensors.items()}
    return bytes(safetensors.numpy.save(in_order, metadata))


def unpack(data: bytes) -> tuple[dict[str, Array], dict[str, str]]:
    """The tensors and the metadata. Raises ValueError."""
    try:
        tensors = safetensors.numpy.load(data)
    except (safetensors.SafetensorError, KeyError) as cause:
        raise ValueError(f"not safetensors that numpy can hold ({cause})") from cause
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return tensors, header.get("__metadata__") or {}


def decode(body: bytes, media_type: str) -> Fields:
    """A reply's fields, with its tensors among them. Raises ValueError."""
    tensors: dict[str, Array] = {}
    if media_type == SAFETENSORS:
        tensors, metadata = unpack(body)
        body = metadata.get("fields", "").encode()
    fields = json.loads(body or b"{}")
    if not isinstance(fields, dict):
        raise ValueError("not a JSON object")
    return fields | tensors


def read_bytes(source: bytes | FilePath) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    with open(source, "rb") as file:
        return file.read()
