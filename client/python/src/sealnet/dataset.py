"""Rows that stay on the daemon. No route gives them back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sealnet import _codec
from sealnet._codec import Array, Fields, given, path_segment, record
from sealnet._transport import Request, Transport, call
from sealnet.errors import Conflict
from sealnet.job import JobStatus

PIECE_BYTES = 4 << 20

# Key ids; or for each, the most epsilon that it may spend, with None for no cap of its own.
Readers = Sequence[str] | Mapping[str, float | None]


def readers_to_json(readers: Readers) -> list[Fields]:
    if isinstance(readers, str):
        raise TypeError("readers must be a list of key ids, or a mapping of them to caps")
    caps = readers if isinstance(readers, Mapping) else dict.fromkeys(readers)
    return [given(key=key, epsilon=cap) for key, cap in caps.items()]


@dataclass(frozen=True)
class DatasetInfo:
    id: str
    owner: str
    closed: bool
    rows: int
    bytes: int
    spent: float
    name: str | None = None
    shape: list[int] | None = None
    budget: Fields | None = None  # `epsilon` and `delta`
    about: Fields | None = None
    readers: list[Fields] | None = None  # each one's `key`, its cap `epsilon`, and `spent`; not in a list


class Dataset:
    """Made by `Client.create_dataset` or `Client.dataset`."""

    def __init__(self, transport: Transport, dataset_id: str) -> None:
        self._transport, self._path = transport, f"/v1/datasets/{path_segment(dataset_id)}"
        self.id = dataset_id

    def __repr__(self) -> str:
        return f"<sealnet.Dataset {self.id}>"

    def _describe_after(self, method: str, route: str, fields: Fields) -> DatasetInfo:
        request = Request(method, self._path + route, _codec.to_json(fields).encode(), is_guarded=True)
        return record(DatasetInfo, self._transport.send(request).fields())

    def info(self) -> DatasetInfo:
        return record(DatasetInfo, call(self._transport, "GET", self._path))

    def close(self) -> DatasetInfo:
        """Ends its rows, so that readers can train on it."""
        return self._describe_after("POST", "/close", {})

    def set_readers(self, readers: Readers) -> DatasetInfo:
        return self._describe_after("PUT", "/readers", {"readers": readers_to_json(readers)})

    def jobs(self) -> list[JobStatus]:
        return [record(JobStatus, job) for job in call(self._transport, "GET", self._path + "/jobs")["jobs"]]

    def delete(self) -> None:
        """Also cancels its jobs."""
        call(self._transport, "DELETE", self._path)

    def append(
        self,
        input: ArrayLike,
        labels: ArrayLike | None = None,
        *,
        truth: ArrayLike | None = None,
        at: int | None = None,
        progress: Callable[[int, int], object] | None = None,
        piece_bytes: int = PIECE_BYTES,
    ) -> int:
        """Sends rows in pieces, so a `numpy.memmap` may exceed memory, and gives the dataset's new count.

        A failure leaves the earlier pieces in. `at` is the count before the first of these rows: with it, the
        same call again adds only what is missing. `progress` gets the rows sent and their total.
        """
        if (labels is None) == (truth is None):
            raise ValueError("give either labels or truth")
        arrays = {
            name: np.asarray(rows) for name, rows in given(input=input, labels=labels, truth=truth).items()
        }
        total, row_bytes = _measure(arrays)
        held = self.info().rows
        before = held if at is None else at
        if not 0 <= held - before <= total:
            raise ValueError(f"at={at} does not fit: the dataset has {held} rows, and {total} are given")
        step = max(piece_bytes // row_bytes, 1)
        for first in range(held - before, total, step):
            self._send({name: array[first : first + step] for name, array in arrays.items()}, before + first)
            if progress:
                progress(min(first + step, total), total)
        return before + total

    def _send(self, piece: Mapping[str, Array], before: int) -> None:
        body = _codec.pack(_codec.tensors(**piece), {"fields": _codec.to_json({"expect_rows": before})})
        try:
            self._transport.send(
                Request("POST", self._path + "/rows", body, _codec.SAFETENSORS, is_guarded=True)
            )
        except Conflict as error:
            is_second_copy = error.may_have_run and error.code == "row_count_mismatch"
            if not is_second_copy or self.info().rows != before + len(piece["input"]):
                raise


def _measure(arrays: Mapping[str, Array]) -> tuple[int, int]:
    """The number of rows, and about how many bytes each is sent as."""
    counts = {name: len(array) if array.ndim else 0 for name, array in arrays.items()}
    if len(set(counts.values())) > 1 or not counts["input"]:
        raise ValueError(f"the arrays need the same number of rows, and at least one, but have {counts}")
    first = _codec.tensors(**{name: array[:1] for name, array in arrays.items()})
    return counts["input"], max(sum(array.nbytes for array in first.values()), 1)
