"""The routes of one session. A reply is a dict of the route's fields, with numpy arrays for tensors."""

import secrets
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sealnet import _codec
from sealnet._codec import Array, Fields, FilePath, given, path_segment
from sealnet._files import write_private
from sealnet._transport import Request, Transport, call
from sealnet.dataset import Dataset
from sealnet.errors import Error, NotFound, Refused
from sealnet.job import Job
from sealnet.model import Model

Want = str | Sequence[str] | None


class Session:
    """Made by a Client. `with` deletes the session at its end, unless it was only attached, or an exception
    would lose the result of a job.
    """

    def __init__(self, transport: Transport, session_id: str, created: Fields | None = None) -> None:
        self._transport, self._path = transport, f"/v1/sessions/{path_segment(session_id)}"
        self._is_ours = created is not None
        self._has_unsaved_job = False
        created = created or {}
        self.id = session_id
        self.token: str | None = created.get("token")
        self.warnings: list[str] = created.get("warnings", [])
        self.cfg_layers: int | None = created.get("cfg_layers")

    def __repr__(self) -> str:
        return f"<sealnet.Session {self.id}>"

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and self._is_ours and self._has_unsaved_job:
            warnings.warn(f"session {self.id} is kept, since its job's result is unsaved", stacklevel=2)
        elif self._is_ours:
            with suppress(Error if kind else NotFound):  # the block's own exception matters more
                self.delete()

    def _call(self, method: str, route: str, fields: Fields | None = None) -> Fields:
        return call(self._transport, method, self._path + route, fields)

    def _send(
        self, route: str, tensors: Mapping[str, Array], want: Want = None, method: str = "POST", **others: Any
    ) -> Fields:
        fields = given(want=[want] if isinstance(want, str) else want, **others)
        body = _codec.pack(tensors, {"fields": _codec.to_json(fields)})
        binary = _codec.SAFETENSORS
        request = Request(method, self._path + route, body, binary, binary, "expect_step" in fields)
        return self._transport.send(request).fields()

    def _read(self, route: str) -> Fields:
        return self._transport.send(Request("GET", self._path + route, accept=_codec.SAFETENSORS)).fields()

    def _upload(self, route: str, source: bytes | FilePath, media_type: str, method: str = "PUT") -> Fields:
        request = Request(method, self._path + route, _codec.read_bytes(source), media_type)
        return self._transport.send(request).fields()

    def _download(self, route: str, path: FilePath | None, media_type: str) -> bytes:
        reply = self._transport.send(Request("GET", self._path + route, accept=media_type))
        if path is not None:
            write_private(path, reply.body)
        if warning := reply.headers.get("Sealnet-Warning"):
            warnings.warn(warning, stacklevel=3)
        return reply.body

    def describe(self) -> Fields:
        return self._call("GET", "")

    def delete(self) -> None:
        self._call("DELETE", "")

    def checkpoint(self) -> Fields:
        return self._call("POST", "/checkpoint")

    # ---- Building ----

    def set_network(self, network: Mapping[str, Any]) -> None:
        self._call("PUT", "/network", dict(network))

    def add_layer(self, layer: Mapping[str, Any]) -> Fields:
        return self._call("POST", "/layers", dict(layer))

    def replace_layers(
        self,
        start: int,
        layers: Sequence[Mapping[str, Any]],
        *,
        freeze: bool = False,
        classes: Sequence[str] | None = None,
    ) -> None:
        """Replaces the layers from index `start` on. `freeze` freezes those that are kept."""
        self._call("PUT", "/layers", {"from": start} | given(layers=layers, freeze=freeze, classes=classes))

    def workspace(self) -> Fields:
        return self._call("POST", "/workspace")

    def plan(self) -> Fields:
        return self._call("GET", "/plan")

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        tensors = {name: _codec.as_values(values, name) for name, values in weights.items()}
        self._send("/weights", tensors, method="PUT")

    def get_weights(self) -> dict[str, Array]:
        return self._read("/weights")

    def set_darknet_weights(self, source: bytes | FilePath) -> Fields:
        return self._upload("/weights", source, _codec.DARKNET_WEIGHTS)

    def get_darknet_weights(self, path: FilePath | None = None) -> bytes:
        """The bytes of a darknet weights file, which also go to `path` if it is given."""
        return self._download("/weights", path, _codec.DARKNET_WEIGHTS)

    def get_tinymaix(self, path: FilePath | None = None) -> bytes:
        """The bytes of a TinyMaix file, which also go to `path`. Warns if a default build cannot run it."""
        return self._download("/weights", path, _codec.TINYMAIX)

    def load_model(self, model: Model | bytes | FilePath) -> Fields:
        return self._upload("/model", model.to_bytes() if isinstance(model, Model) else model, _codec.BYTES)

    def save_model(self, path: FilePath | None = None) -> bytes:
        """The sealed file, which also goes to `path` if it is given."""
        data = self._download("/model", path, "*/*")
        self._has_unsaved_job = False
        return data

    # ---- Running and training ----

    def step(
        self,
        input: ArrayLike,
        labels: ArrayLike | None = None,
        *,
        truth: ArrayLike | None = None,
        want: Want = None,
        expect_step: int | None = None,
    ) -> Fields:
        return self._send(
            "/step", _codec.tensors(labels, input=input, truth=truth), want, expect_step=expect_step
        )

    def predict(self, input: ArrayLike) -> Fields:
        return self._send("/predict", _codec.tensors(input=input))

    def evaluate(
        self, input: ArrayLike, labels: ArrayLike | None = None, *, truth: ArrayLike | None = None
    ) -> Fields:
        return self._send("/evaluate", _codec.tensors(labels, input=input, truth=truth))

    def quantize(self, dtype: str, input: ArrayLike | None = None) -> Fields:
        """Runs inference in "int8", which is calibrated on `input`, "bf16" or "f32"."""
        return self._send("/quantize", _codec.tensors(input=input), dtype=dtype)

    def truth(self, labels: ArrayLike | None = None, *, truth: ArrayLike | None = None) -> Fields:
        return self._send("/truth", _codec.tensors(labels, truth=truth))

    def forward(
        self,
        input: ArrayLike,
        labels: ArrayLike | None = None,
        *,
        truth: ArrayLike | None = None,
        train: bool = False,
        want: Want = None,
    ) -> Fields:
        return self._send("/forward", _codec.tensors(labels, input=input, truth=truth), want, train=train)

    def output(self) -> Fields:
        return self._read("/output")

    def backward(self, grad: ArrayLike | None = None, *, want: Want = None) -> Fields:
        return self._send("/backward", _codec.tensors(grad=grad), want)

    def input_grad(self) -> Array:
        return np.asarray(self._read("/input-grad")["input_grad"])

    def update(self, *, expect_step: int | None = None, **figures: float) -> Fields:
        """`figures`, such as `lr`, stand in for the optimiser's in this update alone."""
        return self._call("POST", "/update", given(expect_step=expect_step, **figures))

    def loss(self) -> Fields:
        return self._call("POST", "/loss")

    def start_job(
        self,
        dataset: Dataset | str,
        *,
        epochs: float | None = None,
        steps: int | None = None,
        batch: int | None = None,
        clip: float | None = None,
        epsilon: float | None = None,
        noise: float | None = None,
        delta: float | None = None,
        key: str | None = None,
    ) -> Job:
        """Has the daemon train this session: privately, given `clip` and one of `epsilon` and `noise`.

        The same `key` again gives the same job, at no further charge. By default it is new for each call.
        """
        fields = given(
            dataset=dataset.id if isinstance(dataset, Dataset) else dataset,
            epochs=epochs,
            steps=steps,
            batch=batch,
            dp=given(clip=clip, epsilon=epsilon, noise=noise, delta=delta) or None,
            key=secrets.token_hex(16) if key is None else key,
        )
        request = Request("POST", self._path + "/jobs", _codec.to_json(fields).encode(), is_guarded=True)
        had_job, self._has_unsaved_job = self._has_unsaved_job, True  # a lost reply may hide a charge
        try:
            return Job(self._transport, self._transport.send(request).fields()["id"])
        except Refused as error:
            self._has_unsaved_job = had_job or error.may_have_run or error.status >= 500
            raise

    # ---- Federation ----

    def contribution(self, path: FilePath | None = None) -> bytes:
        """This site's result for the round, sealed to the aggregator. It also goes to `path` if given."""
        data = self._download("/contribution", path, "*/*")
        self._has_unsaved_job = False
        return data

    def add_contribution(self, contribution: bytes | FilePath) -> int:
        """Gives the number of sites held. A lost reply raises TransportError, and the file is safe to send
        again: if the site is counted by then, that raises Conflict with the code "already_contributed".
        """
        return int(self._upload("/contributions", contribution, _codec.BYTES, "POST")["sites"])

    def average(self) -> int:
        """Makes the mean of the contributions the model, and gives its round. A lost reply raises
        TransportError, since a repeat would meet the next round: `describe` tells which round it is.
        """
        return int(self._call("POST", "/average")["round"])

    # ---- Scoped tokens ----

    def create_token(self, scope: str) -> Fields:
        return self._call("POST", "/tokens", {"scope": scope})

    def tokens(self) -> list[Fields]:
        return list(self._call("GET", "/tokens")["tokens"])

    def revoke_token(self, token_id: str) -> None:
        self._call("DELETE", f"/tokens/{path_segment(token_id)}")
