"""Flower's own credentials: a certificate for the SuperLink, and a key by which it knows each SuperNode."""

import shutil
import subprocess

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from deploy.layout import Layout


def issue(layout: Layout, host: str) -> None:
    certificate = layout.server / "superlink.crt"
    # The SuperLink's own processes reach it on loopback.
    names = "IP:127.0.0.1" + ("" if host == "127.0.0.1" else f",DNS:{host}")
    command = "openssl req -x509 -nodes -days 365 -newkey ec -pkeyopt ec_paramgen_curve:P-256".split()
    command += ["-subj", "/CN=superlink", "-addext", f"subjectAltName={names}"]
    command += ["-out", str(certificate), "-keyout", str(certificate.with_suffix(".key"))]
    subprocess.run(command, check=True, capture_output=True)
    shutil.copy(certificate, layout.operator)
    for site in layout.site_names:
        key = ec.generate_private_key(ec.SECP384R1())
        private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
        public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
        (layout.node(site) / "node.key").write_bytes(private)
        (layout.operator / f"{site}.pub").write_bytes(public)
        shutil.copy(certificate, layout.node(site))
