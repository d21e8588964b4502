"""One kept-alive connection, and the retries that can do no harm and hide nothing."""

import http.client
import re
import select
import socket
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime

from sealnet import _codec, _tls
from sealnet._endpoint import Endpoint, NotStarted, Options, resolve
from sealnet.errors import BadReply, Error, Refused, TooMany, TransportError, Unavailable, refusal

CONNECT_SECONDS, FIRST_PAUSE, LONGEST_PAUSE = 10.0, 0.1, 2.0

# The daemon tells of a worker's death only once, and a full disk does not mend itself.
_MUST_REACH_CALLER = {"worker_died", "process_ended", "disk_full"}
# Waiting frees no session, dataset or token.
_FULL_QUOTAS = {"session_quota", "dataset_quota", "too_many_tokens"}
# Any other 503, a proxy's above all, may have come after the work was done.
_BEFORE_ANY_WORK = {"too_many_connections", "too_many_sessions", "body_memory_full"}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: bytes | None = field(default=None, repr=False)
    media_type: str = _codec.JSON
    accept: str = _codec.JSON
    is_guarded: bool = False  # as by expect_step: a second copy cannot apply, or does no harm
    is_probe: bool = False  # the first outcome is the answer


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes = field(repr=False)

    def fields(self) -> _codec.Fields:
        try:
            return _codec.decode(self.body, self.headers.get_content_type())
        except ValueError as cause:
            raise BadReply(f"cannot decode the reply: {cause}", "bad_reply") from cause

    def refusal(self) -> Refused:
        fields = {}
        with suppress(BadReply):  # a proxy's page, for one
            fields = self.fields()
        message = str(fields.get("error", f"the server answered with status {self.status}"))
        sane_id = re.fullmatch(r"[A-Za-z0-9._-]{1,64}", self.headers.get("X-Request-Id", ""))
        request_id = sane_id[0] if sane_id else None
        return refusal(self.status, message, str(fields.get("code", "")), fields.get("field"), request_id)

    def requested_pause(self) -> float:
        text = self.headers.get("Retry-After", "").strip()
        try:
            return float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
        except ValueError:
            return 0


def _may_repeat(request: Request, error: Error) -> bool:
    is_repeatable = request.method == "GET" or request.is_guarded
    if isinstance(error, TransportError):
        return error.code == "unreachable" or (error.code == "connection_lost" and is_repeatable)
    if isinstance(error, TooMany):
        return error.code not in _FULL_QUOTAS
    if isinstance(error, Unavailable):
        return error.code not in _MUST_REACH_CALLER and (is_repeatable or error.code in _BEFORE_ANY_WORK)
    return isinstance(error, NotStarted)


def _has_hung_up(peer: socket.socket) -> bool:
    """An idle connection is readable only if the other side has closed it."""
    poller = select.poll()
    poller.register(peer, select.POLLIN)
    return bool(poller.poll(0))


def _failure(cause: Exception, url: str, otherwise: str) -> TransportError:
    is_tls = isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError)
    code = "timeout" if isinstance(cause, TimeoutError) else "tls_failed" if is_tls else otherwise
    return TransportError(f"no reply from {url}: {cause}", code)


class Transport:
    def __init__(self, options: Options, timeout: float | None, retries: int, retry_wait: float) -> None:
        self._options, self._timeout, self._retries, self._retry_wait = options, timeout, retries, retry_wait
        self._link: tuple[Endpoint, http.client.HTTPConnection] | None = None
        self._lock = threading.RLock()

    def close(self) -> None:
        with self._lock:
            if self._link:
                self._link[1].close()
            self._link = None

    def send(self, request: Request) -> Reply:
        retries, wait_left, backoff = self._retries, self._retry_wait, FIRST_PAUSE
        may_have_run = False
        while True:
            pause = backoff
            try:
                reply = self._attempt(request)
                if 200 <= reply.status < 300:
                    return reply
                pause = max(pause, reply.requested_pause())
                raise reply.refusal()
            except Error as error:
                error.may_have_run = may_have_run
                may_have_run |= error.code == "connection_lost" or isinstance(error, Unavailable)
                if request.is_probe or retries == 0 or pause > wait_left or not _may_repeat(request, error):
                    raise
            time.sleep(pause)
            retries, wait_left, backoff = retries - 1, wait_left - pause, min(2 * backoff, LONGEST_PAUSE)

    def _attempt(self, request: Request) -> Reply:
        with self._lock:
            if not self._link or not self._link[1].sock or _has_hung_up(self._link[1].sock):
                self.close()
                self._link = self._connect()
            try:
                return _exchange(*self._link, request)
            except BaseException:  # after Ctrl-C too, or the next call would read this one's reply
                self.close()
                raise

    def _connect(self) -> tuple[Endpoint, http.client.HTTPConnection]:
        endpoint = resolve(self._options)  # anew, since a restarted daemon may have written another URL
        connection = http.client.HTTPConnection(endpoint.host, endpoint.port)
        try:
            with socket.create_connection(
                (endpoint.host, endpoint.port), self._timeout or CONNECT_SECONDS
            ) as plain:
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                peer = _tls.secure(plain, endpoint) if endpoint.is_tls else plain.dup()
        except OSError as cause:
            raise _failure(cause, endpoint.url, "unreachable") from cause
        peer.settimeout(self._timeout or None)
        connection.sock = peer
        connection.auto_open = 0  # its own connections would have no TLS
        return endpoint, connection


def _exchange(endpoint: Endpoint, connection: http.client.HTTPConnection, request: Request) -> Reply:
    headers = {"Accept": request.accept, "Content-Type": request.media_type}
    if endpoint.token:
        headers["Authorization"] = f"Bearer {endpoint.token}"
    try:
        # The daemon may refuse a large body and hang up before it is all sent; its reply is still there.
        with suppress(ConnectionError, ssl.SSLEOFError):
            connection.request(request.method, endpoint.prefix + request.path, request.body, headers)
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())
    except (OSError, http.client.HTTPException) as cause:
        raise _failure(cause, endpoint.url, "connection_lost") from cause


def call(transport: Transport, method: str, path: str, fields: _codec.Fields | None = None) -> _codec.Fields:
    """A route that takes and gives JSON."""
    body = None if fields is None else _codec.to_json(fields).encode()
    return transport.send(Request(method, path, body, is_guarded="expect_step" in (fields or {}))).fields()
