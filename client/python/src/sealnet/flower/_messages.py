"""What the strategy and the sites put in Flower's messages, and how those are sent."""

from collections.abc import Iterable, Iterator
from time import monotonic, sleep

from flwr.app import Array, ArrayRecord, Message
from flwr.serverapp import Grid

from sealnet.errors import Error

ARRAYS, CONFIG, METRICS = "arrays", "config", "metrics"
ROWS = "num-examples"
POLL_SECONDS = 0.25

_FILE, _ENCODING = "sealed", "age"


class NoSealedFile(Error):
    """The other side does not run this package."""


def to_arrays(sealed: bytes) -> ArrayRecord:
    """An array, since Flower sends those in pieces and so takes any size."""
    return ArrayRecord({_FILE: Array(dtype="uint8", shape=(len(sealed),), stype=_ENCODING, data=sealed)})


def sealed_file(message: Message) -> bytes:
    array = message.content.array_records.get(ARRAYS, ArrayRecord()).get(_FILE)
    if array is None or array.stype != _ENCODING:
        raise NoSealedFile("the message holds no sealed file", "no_sealed_file")
    return bytes(array.data)


def exchange(grid: Grid, messages: Iterable[Message], *, timeout: float) -> Iterator[Message]:
    """Like `Grid.send_and_receive`, but gives each reply as it comes, so that none need be kept."""
    awaited = {sent for sent in grid.push_messages(list(messages)) if sent}
    deadline = monotonic() + timeout
    while awaited and monotonic() < deadline:
        sleep(POLL_SECONDS)
        for reply in grid.pull_messages(list(awaited)):
            awaited.discard(reply.metadata.reply_to_message_id)
            yield reply
