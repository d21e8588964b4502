"""Finds the daemon, and how to trust it, by the same rules as libsealnet."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from sealnet._codec import FilePath
from sealnet.errors import NotConfigured

PIN_PREFIX = "sha256//"
_WORD = re.compile(r"[!-~]+")


class NotStarted(NotConfigured):
    """The state folder lacks a file that a starting daemon is about to write."""


@dataclass(frozen=True)
class Options:
    url: str | None
    token: str | None = field(repr=False)
    state_dir: FilePath | None
    ca: FilePath | None
    pin: str | None
    client_cert: FilePath | None
    client_key: FilePath | None
    allow_http: bool | None


@dataclass
class Endpoint:
    url: str
    host: str
    port: int
    prefix: str
    is_tls: bool
    token: str | None = field(default=None, repr=False)
    ca: str | None = None
    pin: str | None = None
    client_cert: str | None = None
    client_key: str | None = None


def _wrong(setting: str, message: str) -> NotConfigured:
    return NotConfigured(message, "not_configured", setting)


def _setting(option: FilePath | None, variable: str) -> str | None:
    """An empty option turns the variable off."""
    return (os.environ.get(variable) if option is None else os.fspath(option)) or None


def number_setting(option: int | None, variable: str, default: int) -> int:
    text = _setting(None if option is None else str(option), variable) or str(default)
    if not text.strip().isdecimal():
        raise _wrong(variable, f"{variable} must be a whole number, 0 or more")
    return int(text)


def _read_state(folder: str, name: str) -> str:
    path = Path(folder, name)
    try:
        return path.read_text(errors="replace").strip()
    except FileNotFoundError:
        message = f"there is no {path}; is sealnetd running on that folder?"
        raise NotStarted(message, "not_configured", "state_dir") from None
    except OSError as cause:
        raise _wrong("state_dir", f"cannot read {path}: {cause.strerror}") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parse_url(url: str) -> Endpoint:
    wrong = _wrong("url", "the daemon's URL must look like http://127.0.0.1:7878")
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise wrong from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise wrong
    if not _WORD.fullmatch(url) or set(url) & set("@?#"):
        raise wrong
    is_tls = parts.scheme == "https"
    if port is None:
        port = 443 if is_tls else 80
    return Endpoint(url, parts.hostname, port, parts.path.rstrip("/"), is_tls)


def _check_token(endpoint: Endpoint, options: Options) -> None:
    if not endpoint.token:
        return
    if not _WORD.fullmatch(endpoint.token):
        raise _wrong("token", "the token may hold only printable ASCII, with no spaces")
    allowed = options.allow_http
    if allowed is None:
        allowed = os.environ.get("SEALNET_ALLOW_HTTP") == "1"
    if not (endpoint.is_tls or _is_loopback(endpoint.host) or allowed):
        advice = "use https://, or set SEALNET_ALLOW_HTTP=1 if you trust that network"
        raise _wrong("url", f"will not send a token in plain to {endpoint.url}: {advice}")


def _find_file(option: FilePath | None, variable: str) -> str | None:
    path = _setting(option, variable)
    if path and not os.access(path, os.R_OK):
        raise _wrong(variable, f"cannot read {path} ({variable})")
    return path


def _find_trust(endpoint: Endpoint, options: Options, folder: str | None) -> None:
    """`folder` is the state folder that gave the URL or the token."""
    pin = _setting(options.pin, "SEALNET_PIN")
    endpoint.ca = _find_file(options.ca, "SEALNET_CA")
    endpoint.client_cert = _find_file(options.client_cert, "SEALNET_CLIENT_CERT")
    endpoint.client_key = _find_file(options.client_key, "SEALNET_CLIENT_KEY")
    if not endpoint.is_tls and (pin or endpoint.ca or endpoint.client_cert):
        raise _wrong("url", f"a pin, a CA or a client certificate is set, but {endpoint.url} has no TLS")
    if endpoint.client_key and not endpoint.client_cert:
        raise _wrong("SEALNET_CLIENT_CERT", "a client key needs its certificate")
    if not pin and endpoint.is_tls and not endpoint.ca and folder and Path(folder, "tls.pin").exists():
        pin = _read_state(folder, "tls.pin")
    endpoint.pin = None if pin is None else pin.strip()
    if endpoint.pin is not None and not endpoint.pin.startswith(PIN_PREFIX):
        raise _wrong("SEALNET_PIN", f"a pin is the text of tls.pin, which starts with {PIN_PREFIX}")


def resolve(options: Options) -> Endpoint:
    folder, used_folder = _setting(options.state_dir, "SEALNET_STATE_DIR"), None
    url = options.url if options.state_dir else _setting(options.url, "SEALNET_URL")
    if not url and folder:
        url, used_folder = _read_state(folder, "endpoint"), folder
    if not url:
        raise _wrong("url", "no daemon is named: set SEALNET_URL and SEALNET_TOKEN, or SEALNET_STATE_DIR")
    endpoint = _parse_url(url.strip())

    # Any token wins over a folder's, so that no tenant acts as the admin unawares.
    token = _setting(None, "SEALNET_TOKEN") if options.token is None else options.token
    if token is None and folder:
        token, used_folder = _read_state(folder, "admin.token"), folder
    endpoint.token = token and token.strip()
    _check_token(endpoint, options)
    _find_trust(endpoint, options, used_folder)
    return endpoint
