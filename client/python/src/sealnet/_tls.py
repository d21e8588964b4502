"""TLS 1.3 to the daemon, verified by CA, by pin or by both."""

import base64
import hashlib
import socket
import ssl

from sealnet._endpoint import PIN_PREFIX, Endpoint
from sealnet.errors import NotConfigured, TransportError, UntrustedDaemon


def _element(der: bytes, at: int) -> tuple[int, int]:
    """Where the content of the DER element at `at` starts and ends."""
    length, start = der[at + 1], at + 2
    if length & 0x80:
        start += length & 0x7F
        length = int.from_bytes(der[at + 2 : start], "big")
    return start, start + length


def pin_of(certificate: bytes) -> str:
    """The ssl module has parsed the certificate, but offers no way to its public key."""
    at = _element(certificate, _element(certificate, 0)[0])[0]
    has_version = certificate[at] == 0xA0
    for _ in range(5 + has_version):  # serial number, algorithm, issuer, validity, subject
        at = _element(certificate, at)[1]
    public_key = certificate[at : _element(certificate, at)[1]]
    return PIN_PREFIX + base64.b64encode(hashlib.sha256(public_key).digest()).decode()


def _context(endpoint: Endpoint) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    try:
        if endpoint.ca:
            context.load_verify_locations(endpoint.ca)
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        elif endpoint.pin:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        else:
            context.load_default_certs()
        if endpoint.client_cert:
            context.load_cert_chain(endpoint.client_cert, endpoint.client_key, password="")
    except OSError as cause:
        message = f"the CA, client certificate or client key is not usable PEM: {cause}"
        raise NotConfigured(message, "not_configured") from cause
    return context


def secure(plain: socket.socket, endpoint: Endpoint) -> ssl.SSLSocket:
    try:
        secured = _context(endpoint).wrap_socket(plain, server_hostname=endpoint.host)
    except ssl.SSLCertVerificationError as cause:
        message = f"cannot trust {endpoint.url}: {cause.verify_message}; set SEALNET_PIN or SEALNET_CA"
        raise UntrustedDaemon(message, "untrusted_daemon") from cause
    except (ssl.SSLError, ConnectionError) as cause:
        # A hang-up may also come from a daemon that is busy or stopping, so that is worth another try.
        code = "unreachable" if isinstance(cause, (ssl.SSLEOFError, ConnectionError)) else "tls_failed"
        message = f"{endpoint.url} does not answer in TLS 1.3; if it serves plain HTTP, use http://"
        raise TransportError(message, code) from cause
    certificate = secured.getpeercert(binary_form=True)
    if endpoint.pin and not (certificate and pin_of(certificate) == endpoint.pin):
        secured.close()
        raise UntrustedDaemon(f"the key of {endpoint.url} is not the pinned one", "untrusted_daemon")
    return secured
