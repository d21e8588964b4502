"""One site's part in a round. All that concerns its rows or its trust comes from its own site.toml."""

import hashlib
import json
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sealnet._codec import Fields, FilePath
from sealnet._files import write_private
from sealnet.client import Client
from sealnet.errors import BadRequest, JobStopped, NotConfigured, NotFound
from sealnet.session import Session

SETTINGS_FILE, LAST_ROUND_FILE = "site.toml", "last-round.json"
OUTAGE_SECONDS = 120

_LENGTHS = {"epochs", "steps"}
_SERVERS_CHOICES = _LENGTHS | {"batch"}
_PATHS = {"token_file", "state_dir", "ca", "client_cert", "client_key"}
_TOP_LEVEL = {"dataset": str, "signers": list, "accepts": dict, "daemon": dict, "job": dict}
_DAEMON = dict.fromkeys(_PATHS | {"url", "pin"}, str)
_ACCEPTED_KEYS = {"aggregator", "recipients", "sites"}
_BLANKS = " \t\r\n\ufeff\u00a0\u200b"  # what the command line ignores around a key
_JOB = dict.fromkeys(_SERVERS_CHOICES | {"clip", "epsilon", "noise", "delta"}, (int, float))


def _wrong(path: Path, setting: str, problem: str) -> NotConfigured:
    return NotConfigured(f"{path}: {setting} {problem}", "not_configured", setting)


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as cause:
        raise NotConfigured(f"cannot read {path}: {cause.strerror}", "not_configured") from None


def _check_table(path: Path, prefix: str, table: Fields, kinds: Mapping[str, Any]) -> None:
    """A misspelt setting must not pass for an absent one."""
    for name, value in table.items():
        if name not in kinds:
            raise _wrong(path, prefix + name, f"is not one of {', '.join(sorted(kinds))}")
        if not isinstance(value, kinds[name]):
            raise _wrong(path, prefix + name, "has the wrong type")


def _trim(keys: object) -> object:
    """A key or a list of them, as pasted. What is not text is left for the daemon to refuse."""
    if isinstance(keys, list):
        return [_trim(key) for key in keys]
    return keys.strip(_BLANKS) if isinstance(keys, str) else keys


def _read_settings(path: Path) -> Fields:
    try:
        settings: Fields = {"daemon": {}, "job": {}} | tomllib.loads(_read_text(path))
    except tomllib.TOMLDecodeError as cause:
        raise NotConfigured(f"{path}: {cause}", "not_configured") from None
    _check_table(path, "", settings, _TOP_LEVEL)
    _check_table(path, "daemon.", settings["daemon"], _DAEMON)
    _check_table(path, "job.", settings["job"], _JOB)
    for name in ("dataset", "accepts"):
        if not settings.get(name):
            raise _wrong(path, name, "is missing")
    for table, names in ((settings, {"signers"}), (settings["accepts"], _ACCEPTED_KEYS)):
        table.update({name: _trim(table[name]) for name in names & table.keys()})
    return settings


def _connect(folder: Path, daemon: Fields) -> Client:
    options = {name: folder / value if name in _PATHS else value for name, value in daemon.items()}
    if token_file := options.pop("token_file", None):
        options["token"] = _read_text(token_file).strip()
    return Client(**options)


class Site:
    """A folder with a site.toml. Between rounds the site keeps one session on its daemon, and a note of it in
    the folder. So a request that comes again, even after a crash, is neither trained nor charged twice.
    """

    def __init__(self, folder: FilePath) -> None:
        self._settings = _read_settings(Path(folder, SETTINGS_FILE))
        self._note = Path(folder, LAST_ROUND_FILE)
        self.client = _connect(Path(folder), self._settings["daemon"])

    def contribute(self, model: bytes, asked: Mapping[str, Any]) -> tuple[bytes, int]:
        """Trains the model by a job, if the site accepts it. Gives the contribution and its rows."""
        job = self._job(asked)
        request = hashlib.sha256(json.dumps([job, self._settings], sort_keys=True, default=str).encode())
        request.update(model)
        session = self._session_for(request.hexdigest(), model)
        try:
            session.start_job(self._settings["dataset"], **job, key=request.hexdigest()).wait(
                outage=OUTAGE_SECONDS
            )
        except (BadRequest, JobStopped):
            session.delete()  # it has nothing to give, and a repeat would only find the same stopped job
            raise
        return session.contribution(), session.describe()["federation"]["rows"]

    def _job(self, asked: Mapping[str, Any]) -> Fields:
        """The server may choose the length and the batch, where the site has not."""
        own: Fields = self._settings["job"]
        open_to_server = _SERVERS_CHOICES - _LENGTHS if own.keys() & _LENGTHS else _SERVERS_CHOICES
        job = {name: asked[name] for name in open_to_server if name in asked} | own
        return job if job.keys() & _LENGTHS else job | {"epochs": 1}

    def _session_for(self, request: str, model: bytes) -> Session:
        with suppress(FileNotFoundError, ValueError, KeyError, NotFound):  # no note, or one of no use
            last = json.loads(self._note.read_bytes())
            session = self.client.attach(last["session"])
            if last["request"] == request:
                session.describe()
                return session
            session.delete()
        accepts, signers = self._settings["accepts"], self._settings.get("signers")
        session = self.client.load(model, accepts=accepts, signers=signers)
        try:
            write_private(self._note, json.dumps({"session": session.id, "request": request}).encode())
        except OSError:
            session.delete()
            raise
        return session
