"""FedAvg, with the sum kept in a daemon."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from sealnet.errors import BadRequest, Conflict, Error, Forbidden, TooLarge
from sealnet.flower._aggregator import Aggregator
from sealnet.flower._messages import (
    ARRAYS,
    CONFIG,
    METRICS,
    POLL_SECONDS,
    ROWS,
    NoSealedFile,
    exchange,
    sealed_file,
    to_arrays,
)
from sealnet.session import Session

LONGEST_REASON = 300

_log = logging.getLogger("flwr")


class RoundFailed(Error):
    """Too few sites contributed. The aggregator keeps those that did, and a new run takes up the round."""


@dataclass
class _Round:
    number: int
    rows: dict[int, int] = field(default_factory=dict)  # of each node that has contributed, by its own word
    failures: dict[int, str] = field(default_factory=dict)  # why each other node that was asked has not


def _stated_rows(reply: Message) -> int:
    rows = reply.content.metric_records.get(METRICS, MetricRecord()).get(ROWS)
    return rows if isinstance(rows, int) else 0


class SealedFedAvg(Strategy):
    """Trains the model in `session`, which is on the aggregator's daemon and has a federation in its policy.

    A round that lacks `min_sites` asks the missing nodes again after `pause` seconds, `attempts` times in
    all. The aggregator's daemon may be away for `outage` seconds.
    """

    def __init__(
        self, session: Session, *, attempts: int = 3, pause: float = 10, outage: float = 600
    ) -> None:
        if attempts < 1:
            raise ValueError(f"attempts must be 1 or more, not {attempts}")
        self._aggregator = Aggregator(session, outage)
        self._attempts, self._pause = attempts, pause
        self._round = _Round(0)

    def summary(self) -> None:
        hub = self._aggregator
        _log.info("Session %s averages %d to %d sites", hub.session.id, hub.min_sites, hub.sites)

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord | None = None,
        num_rounds: int = 3,
        timeout: float = 3600,
        train_config: ConfigRecord | None = None,
        evaluate_config: ConfigRecord | None = None,
        evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None] | None = None,
    ) -> Result:
        """Trains until the model has had `num_rounds`, so a second run on a session resumes the first.

        `evaluate_fn` gets the sealed model at the start and after each round, and is called again if it
        finds the aggregator away.
        """
        if initial_arrays or evaluate_config:
            raise ValueError("the model is the session's, and sites evaluate nothing")
        self.summary()
        done = self._aggregator.progress()["round"]
        result = Result(arrays=to_arrays(self._aggregator.model()))
        for number in range(done, max(done, num_rounds) + 1):
            if number > done:
                _log.info("[ROUND %d/%d]", number, num_rounds)
                result.arrays, metrics = self._train(number, result.arrays, train_config, grid, timeout)
                result.train_metrics_clientapp[number] = metrics
                _log.info("Round %d is averaged: %s", number, metrics)
            score = evaluate_fn and self._aggregator.patiently(partial(evaluate_fn, number, result.arrays))
            if score:
                result.evaluate_metrics_serverapp[number] = score
                _log.info("After round %d: %s", number, score)
        return result

    def _train(
        self, number: int, model: ArrayRecord, config: ConfigRecord | None, grid: Grid, timeout: float
    ) -> tuple[ArrayRecord, MetricRecord]:
        self._round = _Round(number)
        for attempt in range(self._attempts):
            time.sleep(self._pause if attempt else 0)
            self._await_nodes(grid, timeout)
            messages = list(self.configure_train(number, model, config or ConfigRecord(), grid))
            for message in messages:
                message.metadata.ttl = timeout  # a node that comes back late skips the round
            mean, metrics = self.aggregate_train(number, exchange(grid, messages, timeout=timeout))
            if mean is not None:
                return mean, metrics
        reasons = "".join(f"; node {node}: {why}" for node, why in self._round.failures.items())
        lack = f"round {number} has {metrics['sites']} of the {self._aggregator.min_sites} sites it needs"
        raise RoundFailed(lack + reasons, "too_few_sites")

    def _missing_nodes(self, grid: Grid) -> list[int]:
        return [node for node in grid.get_node_ids() if node not in self._round.rows]

    def _await_nodes(self, grid: Grid, timeout: float) -> None:
        needed = self._aggregator.min_sites - self._aggregator.progress()["sites"]
        deadline = time.monotonic() + timeout
        if len(self._missing_nodes(grid)) < needed:
            _log.info("Waiting up to %g s until %d nodes can be asked", timeout, needed)
        while len(self._missing_nodes(grid)) < needed and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """One message for each node that has yet to contribute."""
        nodes, content = self._missing_nodes(grid), RecordDict({ARRAYS: arrays, CONFIG: config})
        self._round.failures |= dict.fromkeys(nodes, "no reply in time")
        return [Message(content, node, MessageType.TRAIN, group_id=str(server_round)) for node in nodes]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord]:
        """Hands each contribution to the aggregator. Gives the sealed mean, or None for too few sites."""
        for reply in replies:
            self._take(reply)
        for node, why in self._round.failures.items():
            _log.warning("Node %d gave nothing to round %d: %s", node, server_round, why)
        sites, rows = self._aggregator.progress()["sites"], sum(self._round.rows.values())
        metrics = MetricRecord({"sites": sites, "failures": len(self._round.failures), ROWS: rows})
        if sites < self._aggregator.min_sites:
            return None, metrics
        self._aggregator.average(server_round)
        return to_arrays(self._aggregator.model()), metrics

    def _take(self, reply: Message) -> None:
        node = reply.metadata.src_node_id
        if reply.has_error():
            if node in self._round.failures:  # the SuperLink itself answers for a node that is gone
                self._round.failures[node] = repr((reply.error.reason or "")[:LONGEST_REASON])
            return
        try:
            self._aggregator.add(sealed_file(reply))
        except (BadRequest, Forbidden, Conflict, TooLarge, NoSealedFile) as refusal:
            self._round.failures[node] = f"{refusal.code}: {refusal}"
        else:
            self._round.failures.pop(node, None)
            self._round.rows[node] = _stated_rows(reply)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """No route scores a model on a resident dataset."""
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        return None
