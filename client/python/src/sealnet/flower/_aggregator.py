"""The aggregator's session, in calls that outlast a restart of its daemon."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from sealnet._codec import Fields
from sealnet._endpoint import NotStarted
from sealnet.errors import Conflict, NotConfigured, TransportError, Unavailable, UntrustedDaemon
from sealnet.session import Session

PAUSE_SECONDS = 0.5

_log = logging.getLogger("flwr")
T = TypeVar("T")


class Aggregator:
    def __init__(self, session: Session, outage: float) -> None:
        self.session, self._outage = session, outage
        federation = self.patiently(session.describe)["policy"].get("federation")
        if not federation:
            raise NotConfigured(f"session {session.id} has no federation in its policy", "no_federation")
        self.sites: int = len(federation["sites"])
        self.min_sites: int = federation["min_sites"]

    def patiently(self, call: Callable[[], T]) -> T:
        """Repeats the call while the daemon is away, so it must be safe to repeat."""
        deadline = None
        while True:
            try:
                return call()
            except UntrustedDaemon:
                raise
            except (TransportError, Unavailable, NotStarted) as error:
                if deadline is None:
                    _log.warning("Waiting up to %g s for the aggregator: %s", self._outage, error)
                    deadline = time.monotonic() + self._outage
                if time.monotonic() >= deadline:
                    raise
            time.sleep(PAUSE_SECONDS)

    def progress(self) -> Fields:
        """`round` is the last that was averaged, and `sites` counts the contributions to the next."""
        return dict(self.patiently(self.session.describe)["federation"])

    def model(self) -> bytes:
        return self.patiently(self.session.save_model)

    def add(self, contribution: bytes) -> None:
        try:
            self.patiently(lambda: self.session.add_contribution(contribution))
        except Conflict as error:
            if error.code != "already_contributed":  # as after a lost reply, or in a resumed round
                raise

    def average(self, number: int) -> None:
        def once() -> None:
            if self.session.describe()["federation"]["round"] < number:  # or only the reply was lost
                self.session.average()

        self.patiently(once)
