"""Records the bytes that pass to and from a port, and searches them for weights."""

import re
import select
import socket
import socketserver
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

HOST = "127.0.0.1"
AGE_FILE = b"age-encryption.org/v1\n"
WORD = 8

Weights = NDArray[np.float32]


@contextmanager
def recording(port: int) -> Iterator[tuple[str, list[bytearray]]]:
    """A proxy for the port. Gives its address, and a list that gains each direction of each connection."""
    streams: list[bytearray] = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError), socket.create_connection((HOST, port)) as server:
                ways = {self.request: (server, bytearray()), server: (self.request, bytearray())}
                streams.extend(record for _, record in ways.values())
                while True:
                    for source in select.select(list(ways), [], [])[0]:
                        if not (data := source.recv(1 << 20)):
                            return
                        sink, record = ways[source]
                        record += data
                        sink.sendall(data)

    with socketserver.ThreadingTCPServer((HOST, 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield f"{HOST}:{proxy.server_address[1]}", streams
        finally:
            proxy.shutdown()


def sealed_files(traffic: bytes) -> set[bytes]:
    """Flower sends an array's bytes after a header that ends with their length."""
    heads = re.finditer(rb"ArrayChunk [^\0]* (\d+)\0(?=" + re.escape(AGE_FILE) + b")", traffic)
    return {traffic[head.end() : head.end() + int(head[1])] for head in heads}


def open_sealed(file: bytes, state: Path) -> Weights:
    """All the values in a file, opened by `age` with the key of the daemon that has this state folder."""
    identity = state.with_suffix(".identity")
    identity.write_text("\n".join(re.findall(r"AGE-SECRET-KEY-\w+", (state / "keys").read_text())))
    plain = subprocess.run(["age", "-d", "-i", identity], input=file, stdout=subprocess.PIPE, check=True)
    return np.concatenate([tensor.ravel() for tensor in safetensors.numpy.load(plain.stdout).values()])


def _words(data: bytes, offsets: Iterable[int]) -> Iterator[NDArray[np.uint64]]:
    return (np.frombuffer(data, np.uint64, (len(data) - offset) // WORD, offset) for offset in offsets)


def count_leaks(traffic: bytes, weights: Weights) -> int:
    """How often two weights in a row stand in the traffic as f32, or one as f64, at any offset."""
    weights = weights[weights != 0]  # zeros are everywhere
    pairs, doubles = _words(weights.tobytes(), (0, 4)), weights.astype(np.float64).view(np.uint64)
    known = np.sort(np.concatenate([*pairs, doubles]))
    # A table of one byte for each hash keeps nearly every word from the slower search.
    spread, shift = np.uint64(0x9E3779B97F4A7C15), np.uint64(64 - 27)
    may_be_known = np.zeros(1 << 27, bool)
    may_be_known[known * spread >> shift] = True
    suspects = np.concatenate([w[may_be_known[w * spread >> shift]] for w in _words(traffic, range(WORD))])
    return int((known[np.searchsorted(known, suspects) % len(known)] == suspects).sum())
