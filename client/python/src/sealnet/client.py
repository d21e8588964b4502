"""The routes that belong to no session."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from sealnet._codec import Fields, FilePath, given, path_segment, record
from sealnet._endpoint import Options, number_setting
from sealnet._transport import Request, Transport, call
from sealnet.dataset import Dataset, DatasetInfo, Readers, readers_to_json
from sealnet.errors import Error
from sealnet.job import Job, JobStatus, PrivacyPlan
from sealnet.model import Model
from sealnet.session import Session

Policy = str | Mapping[str, Any]

DEFAULT_DELTA = 1e-5


class Client:
    """One connection to a daemon, opened by the first call. Threads that share a client take turns.

    An argument that is left out comes from its SEALNET_ variable. `timeout` is the longest silence, in
    seconds, that a call waits through.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        state_dir: FilePath | None = None,
        ca: FilePath | None = None,
        pin: str | None = None,
        client_cert: FilePath | None = None,
        client_key: FilePath | None = None,
        allow_http: bool | None = None,
        timeout: float | None = None,
        retries: int | None = None,
        retry_wait_ms: int | None = None,
    ) -> None:
        self._transport = Transport(
            Options(url, token, state_dir, ca, pin, client_cert, client_key, allow_http),
            timeout,
            number_setting(retries, "SEALNET_RETRIES", 5),
            number_setting(retry_wait_ms, "SEALNET_RETRY_WAIT_MS", 10000) / 1000,
        )

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connection. Sessions stay on the daemon."""
        self._transport.close()

    def call(self, method: str, path: str, fields: Fields | None = None) -> Fields:
        """Any route that takes and gives JSON."""
        return call(self._transport, method, path, fields)

    def health(self) -> Fields:
        return self.call("GET", "/healthz")

    def ready(self) -> Fields:
        """Asks once. Raises Unavailable, with the reason, if the daemon is up but cannot take work."""
        return self._transport.send(Request("GET", "/readyz", is_probe=True)).fields()

    def metrics(self) -> str:
        """In Prometheus's text format. It needs the metrics token or the admin's."""
        return self._transport.send(Request("GET", "/metrics", accept="text/plain")).body.decode()

    def info(self) -> Fields:
        return self.call("GET", "/v1/info")

    def sessions(self) -> list[Fields]:
        return list(self.call("GET", "/v1/sessions")["sessions"])

    def create(
        self,
        network: Mapping[str, Any] | None = None,
        layers: Sequence[Mapping[str, Any]] | None = None,
        *,
        policy: Policy | None = None,
        signers: Sequence[str] | None = None,
        accepts: Mapping[str, Any] | None = None,
        cfg: str | None = None,
        range: Sequence[int] | None = None,
    ) -> Session:
        """A new session, from a network and layers or from the text of a darknet cfg.

        `accepts` has a federation's site refuse any model but one for the aggregator and recipients it names.
        """
        fields = given(network=network, layers=layers, cfg=cfg, range=range)
        fields |= given(policy=policy, signers=signers, accepts=accepts)
        reply = self.call("POST", "/v1/sessions", fields)
        return Session(self._transport, reply["id"], reply)

    def load(
        self,
        model: Model | bytes | FilePath,
        *,
        policy: Policy | None = None,
        signers: Sequence[str] | None = None,
        accepts: Mapping[str, Any] | None = None,
    ) -> Session:
        """A new session that holds the model, sealed or plain. A failure leaves no session behind."""
        session = self.create(policy=policy, signers=signers, accepts=accepts)
        try:
            session.warnings = session.load_model(model).get("warnings", [])
        except BaseException:
            with suppress(Error):
                session.delete()
            raise
        return session

    def attach(self, session_id: str) -> Session:
        """A session that exists already. Nothing is sent, and `with` does not delete it."""
        return Session(self._transport, session_id)

    def create_dataset(
        self,
        name: str | None = None,
        *,
        epsilon: float | None = None,
        delta: float | None = None,
        readers: Readers | None = None,
        about: Mapping[str, Any] | None = None,
    ) -> Dataset:
        """An empty dataset. `epsilon` and `delta` are its budget. Readers see `about`, outside that budget."""
        if epsilon is not None and delta is None:
            delta = DEFAULT_DELTA
        budget = given(epsilon=epsilon, delta=delta) or None
        listed = None if readers is None else readers_to_json(readers)
        reply = self.call(
            "POST", "/v1/datasets", given(name=name, budget=budget, readers=listed, about=about)
        )
        return self.dataset(reply["id"])

    def dataset(self, dataset_id: str) -> Dataset:
        """A dataset that exists already. Nothing is sent."""
        return Dataset(self._transport, dataset_id)

    def datasets(self) -> list[DatasetInfo]:
        return [record(DatasetInfo, item) for item in self.call("GET", "/v1/datasets")["datasets"]]

    def job(self, job_id: str) -> Job:
        """A job that exists already. Nothing is sent."""
        return Job(self._transport, job_id)

    def jobs(self) -> list[JobStatus]:
        return [record(JobStatus, item) for item in self.call("GET", "/v1/jobs")["jobs"]]

    def privacy(
        self,
        rows: int,
        batch: int,
        *,
        epochs: float | None = None,
        steps: int | None = None,
        epsilon: float | None = None,
        noise: float | None = None,
        delta: float = DEFAULT_DELTA,
    ) -> PrivacyPlan:
        """Plans a private job: the noise for an `epsilon`, or the epsilon of a `noise`. It spends nothing."""
        if not 1 <= batch <= rows:
            raise ValueError(f"batch must be from 1 to the {rows} rows, not {batch}")
        if (epochs is None) == (steps is None):
            raise ValueError("give either epochs or steps")
        length = steps if epochs is None else math.floor(epochs * rows / batch + 0.5)
        run = {"sample_rate": batch / rows, "steps": length, "delta": delta}
        answer = self.call("POST", "/v1/privacy", run | given(epsilon=epsilon, noise=noise))
        return record(PrivacyPlan, run | answer)

    def create_key(self, name: str, quota: Mapping[str, Any] | None = None) -> Fields:
        return self.call("POST", "/v1/keys", given(name=name, quota=quota))

    def keys(self) -> list[Fields]:
        return list(self.call("GET", "/v1/keys")["keys"])

    def revoke_key(self, key_id: str) -> None:
        self.call("DELETE", f"/v1/keys/{path_segment(key_id)}")

    def audit(self, start: int = 1) -> Fields:
        """One page of the audit log, from entry `start` on. It does not verify the chain."""
        return self.call("GET", f"/v1/audit/{start:d}")

    def rotate(self) -> Fields:
        return self.call("POST", "/v1/rotate")
