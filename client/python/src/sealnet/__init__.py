"""The client of sealnetd. `sealnet.torch` and `sealnet.flower` need more, and are imported on their own."""

from importlib.resources import files

from sealnet.client import Client
from sealnet.dataset import Dataset, DatasetInfo
from sealnet.errors import (
    BadReply,
    BadRequest,
    Conflict,
    Diverged,
    Error,
    Forbidden,
    JobStopped,
    MethodNotAllowed,
    NotConfigured,
    NotFound,
    Refused,
    ServerError,
    TooLarge,
    TooMany,
    TransportError,
    Unauthorized,
    Unavailable,
    UntrustedDaemon,
)
from sealnet.job import Job, JobStatus, PrivacyPlan
from sealnet.model import Model
from sealnet.session import Session

__version__ = (files(__name__) / "VERSION").read_text().strip()

__all__ = [
    "BadReply",
    "BadRequest",
    "Client",
    "Conflict",
    "Dataset",
    "DatasetInfo",
    "Diverged",
    "Error",
    "Forbidden",
    "Job",
    "JobStatus",
    "JobStopped",
    "MethodNotAllowed",
    "Model",
    "NotConfigured",
    "NotFound",
    "PrivacyPlan",
    "Refused",
    "ServerError",
    "Session",
    "TooLarge",
    "TooMany",
    "TransportError",
    "Unauthorized",
    "Unavailable",
    "UntrustedDaemon",
]
