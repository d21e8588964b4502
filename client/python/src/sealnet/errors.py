"""One exception for each way in which a call fails."""


class Error(Exception):
    """`code` is for programs, and `field` names the field or setting at fault, if one is."""

    request_id: str | None = None  # under which the daemon logged a call that it refused

    may_have_run = False  # whether an earlier attempt of the same call may have been served

    def __init__(self, message: str, code: str = "", field: str | None = None) -> None:
        super().__init__(message, code, field)
        self.message, self.code, self.field = message, code, field

    def __str__(self) -> str:
        place = f"{self.field}: " if self.field and self.field not in self.message else ""
        return place + self.message + (f" [request {self.request_id}]" if self.request_id else "")


class NotConfigured(Error):
    """A setting is missing or wrong. Nothing was sent."""


class TransportError(Error):
    """No reply came. Unless `code` is "unreachable", the daemon may have acted."""


class UntrustedDaemon(TransportError):
    """The daemon failed the check of its certificate or pin, and was sent nothing."""


class BadReply(Error):
    """The reply could not be decoded."""


class JobStopped(Error):
    """A job failed or was cancelled. Its session keeps the steps so far."""


class Refused(Error):
    """The daemon answered with an error. A status that has no subclass raises this class."""

    status = 0


class BadRequest(Refused):
    """The input is malformed or invalid."""

    status = 400


class Unauthorized(Refused):
    """There is no valid token."""

    status = 401


class Forbidden(Refused):
    """The token's role or the policy forbids the call."""

    status = 403


class NotFound(Refused):
    """There is no such route or session."""

    status = 404


class MethodNotAllowed(Refused):
    """The route takes other methods."""

    status = 405


class Conflict(Refused):
    """The state, the order of calls or `expect_step` is wrong."""

    status = 409


class TooLarge(Refused):
    """The call is past a size or memory limit."""

    status = 413


class Diverged(Refused):
    """The numbers reached NaN or infinity. The model is as after its last update."""

    status = 422


class TooMany(Refused):
    """The key is past a quota."""

    status = 429


class ServerError(Refused):
    """The daemon is at fault."""

    status = 500


class Unavailable(Refused):
    """The daemon is out of capacity, or the session's worker has died."""

    status = 503


_BY_STATUS = {kind.status: kind for kind in Refused.__subclasses__()}


def refusal(
    status: int, message: str, code: str, field: str | None, request_id: str | None = None
) -> Refused:
    error = _BY_STATUS.get(status, Refused)(message, code, field)
    error.status, error.request_id = status, request_id
    return error
