import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import sealnet

HANG_UP, OK = None, (200, "")


class Scripted(BaseHTTPRequestHandler):
    """Plays the failures that a real daemon cannot be asked for."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self.client_address)
        action = self.server.script.pop(0)
        if action is HANG_UP:
            self.close_connection = True
            return
        status, code, *pause = action
        body = json.dumps({"error": "scripted", "code": code}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After", pause[0] if pause else "0")
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = answer


@pytest.fixture
def peer():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.seen = []
        with sealnet.Client(f"http://127.0.0.1:{server.server_port}", retries=2) as server.client:
            yield server
        server.shutdown()


CALLS = {
    "read": lambda session: session.describe(),
    "step": lambda session: session.step([[1]], [0]),
    "guarded step": lambda session: session.step([[1]], [0], expect_step=0),
    "guarded update": lambda session: session.update(expect_step=0),
    "contribution": lambda session: session.contribution(),
    "add": lambda session: session.add_contribution(b"file"),
    "average": lambda session: session.average(),
}


@pytest.mark.parametrize(
    ("call", "script", "raised"),
    [
        ("read", [HANG_UP, OK], None),
        ("read", [HANG_UP] * 3, sealnet.TransportError),
        ("step", [HANG_UP], sealnet.TransportError),
        ("guarded step", [HANG_UP, (409, "wrong_step")], sealnet.Conflict),
        ("guarded update", [(503, ""), OK], None),
        ("step", [(503, "")], sealnet.Unavailable),
        ("contribution", [HANG_UP, OK], None),
        ("add", [HANG_UP], sealnet.TransportError),
        ("average", [HANG_UP], sealnet.TransportError),
        ("average", [(503, "")], sealnet.Unavailable),
        ("step", [(503, "body_memory_full"), (429, "rate"), OK], None),
        ("step", [(429, "session_quota")], sealnet.TooMany),
        ("read", [(429, "rate", "3600")], sealnet.TooMany),
        ("read", [(503, "worker_died")], sealnet.Unavailable),
        ("read", [(500, "reply_lost")], sealnet.ServerError),
        ("read", [(302, "")], sealnet.Refused),
    ],
)
def test_only_what_is_safe_is_repeated(peer, call, script, raised):
    peer.script, session = list(script), peer.client.attach("s")
    if raised:
        pytest.raises(raised, CALLS[call], session)
    else:
        CALLS[call](session)
    assert len(peer.seen) == len(script)


def test_one_connection_serves_every_call(peer):
    peer.script = [OK, (404, ""), OK]
    peer.client.info()
    pytest.raises(sealnet.NotFound, peer.client.info)
    peer.client.info()
    assert len(set(peer.seen)) == 1


def test_a_restarted_daemon_is_found_again(start_daemon, tmp_path):
    state = tmp_path / "state"
    first = start_daemon(state)
    client = sealnet.Client(state_dir=state, retries=0)
    session = client.create({"input": [2]}, [{"type": "softmax"}])
    first.terminate()
    first.wait()
    start_daemon(state)
    assert session.predict([[0, 1]])["labels"].tolist() == [1]


def test_the_order_of_settings(state, tmp_path, monkeypatch):
    pytest.raises(sealnet.NotConfigured, sealnet.Client().info)
    monkeypatch.setenv("SEALNET_STATE_DIR", str(state))
    assert sealnet.Client().info()
    monkeypatch.setenv("SEALNET_URL", "nonsense")
    pytest.raises(sealnet.NotConfigured, sealnet.Client().info)
    assert sealnet.Client(state_dir=state).info()
    monkeypatch.setenv("SEALNET_TOKEN", "wrong")
    pytest.raises(sealnet.Unauthorized, sealnet.Client(state_dir=state).info)
    assert sealnet.Client((state / "endpoint").read_text(), (state / "admin.token").read_text()).info()


@pytest.mark.parametrize("wrong", [{"token": "a\r\nb"}, {"pin": "sha256//x"}, {"ca": "/no/such/file"}])
def test_wrong_settings_are_refused(state, wrong):
    pytest.raises(sealnet.NotConfigured, sealnet.Client(state_dir=state, **wrong).info)


def test_no_token_leaves_loopback_in_plain(monkeypatch):
    monkeypatch.setattr("socket.create_connection", lambda *_: pytest.fail("it connected"))
    with pytest.raises(sealnet.NotConfigured, match="in plain"):
        sealnet.Client("http://daemon.invalid", "token").info()


def test_tls_by_pin_or_ca(start_daemon, tmp_path):
    state, other = tmp_path / "state", tmp_path / "other"
    start_daemon(state, "--tls", "on")
    start_daemon(other, "--tls", "on")
    url, token, pin = ((state / name).read_text() for name in ("endpoint", "admin.token", "tls.pin"))
    wrong_pin, ca, wrong_ca = (other / "tls.pin").read_text(), state / "tls.crt", other / "tls.crt"
    for trust in [{"pin": pin}, {"ca": ca}, {"pin": pin, "ca": ca}]:
        assert sealnet.Client(url, token, **trust).info()["version"]
    for trust in [{}, {"pin": wrong_pin}, {"pin": wrong_pin, "ca": ca}, {"pin": pin, "ca": wrong_ca}]:
        pytest.raises(sealnet.UntrustedDaemon, sealnet.Client(url, token, **trust).info)


def test_https_to_a_plain_daemon_gets_a_hint(start_daemon, tmp_path):
    start_daemon(tmp_path / "state")
    url = (tmp_path / "state" / "endpoint").read_text().replace("http:", "https:")
    for _ in range(20):  # the hello's random bytes decide whether the daemon answers or hangs up
        with pytest.raises(sealnet.TransportError, match="if it serves plain HTTP, use http://"):
            sealnet.Client(url, "", pin="sha256//", timeout=10, retries=0).info()


def test_client_certificates(start_daemon, tmp_path, monkeypatch):
    state, certificate, key = (tmp_path / name for name in ("state", "me.crt", "me.key"))
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=me".split()
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True)
    monkeypatch.setenv("SEALNET_CLIENT_CERT", str(certificate))
    monkeypatch.setenv("SEALNET_CLIENT_KEY", str(key))
    start_daemon(state, "--tls", "on", "--tls-client-ca", certificate)
    assert sealnet.Client(state_dir=state).info()["version"]
    anonymous = sealnet.Client(state_dir=state, client_cert="", client_key="", retries=0)
    pytest.raises(sealnet.TransportError, anonymous.info)
