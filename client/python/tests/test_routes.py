import pickle
import stat
import struct
import subprocess
from importlib.metadata import version

import numpy as np
import pytest

import sealnet

NETWORK = {"input": [4], "batch": 8, "optimizer": {"type": "sgd", "lr": 0.5, "momentum": 0}}
DENSE, SOFTMAX = {"type": "dense", "outputs": 3}, {"type": "softmax"}
RANDOM = np.random.default_rng(1)
X, W, B = (RANDOM.normal(size=shape).astype("f4") for shape in [(8, 4), (3, 4), 3])
Y = RANDOM.integers(3, size=8)
MODEL = sealnet.Model(NETWORK, [DENSE], {"0.weight": W, "0.bias": B})


def close(a, b):
    np.testing.assert_allclose(a, b, atol=1e-5)


def test_the_version_is_the_daemons(client):
    assert sealnet.__version__ == version("sealnet") == client.info()["version"]


def test_a_middle_is_built_and_trained_call_by_call(client):
    with client.create(policy="open") as session:
        session.set_network(NETWORK)
        assert session.add_layer(DENSE) == {"index": 0, "shape": [3]}
        session.set_weights(MODEL.weights)
        assert session.workspace()["bytes"] > 0 and session.plan()["training"]["nodes"]
        close(session.forward(X, train=True, want="output")["scores"], X @ W.T + B)
        close(session.output()["scores"], X @ W.T + B)
        grad = X[:, :3]
        close(session.backward(grad, want=["input_grad"])["input_grad"], grad @ W)
        close(session.input_grad(), grad @ W)
        assert session.update(lr=np.float32(0.25), expect_step=0) == {"step": 1, "lr": 0.25}
        close(session.get_weights()["0.weight"], W - 0.25 * grad.T @ X)
        assert session.checkpoint()["step"] == 1


def test_a_head_is_replaced_and_trained(client):
    with client.load(MODEL, policy="open") as session:
        session.replace_layers(1, [DENSE, SOFTMAX], freeze=True)
        before = session.evaluate(X, Y)
        assert before["correct"] == (session.predict(X)["labels"] == Y).sum()
        session.truth(Y)
        session.forward(X, train=True)
        close(session.loss()["loss"], before["loss"])
        session.backward()
        close(session.step(X, truth=np.eye(3)[Y])["loss"], before["loss"])
        close(session.get_weights()["0.weight"], W)


@pytest.mark.parametrize(
    "rows", [X.tolist(), np.asfortranarray(X), X[::-2], X.astype(">f8"), X.astype(int), X > 0, X.astype("f2")]
)
def test_any_array_arrives_as_it_reads(client, rows):
    with client.load(MODEL, policy="open") as session:
        close(session.predict(rows)["scores"], np.asarray(rows, "f4") @ W.T + B)


def test_a_session_is_quantized(client):
    with client.load(MODEL, policy="open") as session:
        session.quantize("int8", X)
        assert session.describe()["dtype"] == "int8"
        np.testing.assert_allclose(session.predict(X)["scores"], X @ W.T + B, atol=0.2)
        assert session.quantize("f32")["dtype"] == "f32"


def test_bytes_are_pixels_and_labels_are_integers(client):
    with client.load(MODEL, policy="open") as session:
        close(session.predict(np.full((1, 4), 255, "u1"))["scores"][0], W.sum(1) + B)
        with pytest.raises(TypeError, match="labels must be integers"):
            session.evaluate(X, Y + 0.5)


def test_refusals_have_a_class_a_code_and_a_field(client, state):
    with pytest.raises(sealnet.BadRequest) as caught:
        client.create(NETWORK, [DENSE | {"outputs": 0}])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.status, error.code, error.field) == (400, "out_of_range", "layers[0].outputs")
    with client.create(NETWORK, [DENSE, SOFTMAX]) as session:
        session.set_weights({"0.weight": W * 1e30})
        for kind, call in [
            (sealnet.Unauthorized, sealnet.Client(token="wrong", state_dir=state).info),
            (sealnet.Forbidden, session.get_weights),
            (sealnet.MethodNotAllowed, lambda: client.call("PUT", "/v1/info")),
            (sealnet.Conflict, lambda: session.step(X, Y, expect_step=9)),
            (sealnet.TooLarge, lambda: session.predict(np.zeros((9, 4)))),
            (sealnet.TooLarge, lambda: session.set_network({"x": "x" * 30_000_000})),
            (sealnet.Diverged, lambda: session.step(X * 1e30, Y)),
            (sealnet.NotFound, client.attach(f"{session.id}/plan").describe),
        ]:
            with pytest.raises(kind):
                call()


def test_with_deletes_only_what_it_created(client):
    before = client.sessions()
    with client.create() as session:
        with client.attach(session.id):
            pass
        assert session.describe()["state"] == "building"
    with pytest.raises(sealnet.BadRequest):
        client.load(b"no model")
    assert client.sessions() == before


def test_keys_tokens_audit_and_rotation(start_daemon, tmp_path):
    state = tmp_path / "state"
    start_daemon(state)
    admin = sealnet.Client(state_dir=state)
    key = admin.create_key("tenant")
    assert key["id"] in [one["id"] for one in admin.keys()]
    session = sealnet.Client(token=key["token"], state_dir=state).load(MODEL)
    token = session.create_token("predict")
    assert token["id"] in [one["id"] for one in session.tokens()]
    guest = sealnet.Client(token=token["token"], state_dir=state).attach(session.id)
    assert guest.predict(X)["labels"].tolist() == (X @ W.T + B).argmax(1).tolist()
    session.revoke_token(token["id"])
    pytest.raises(sealnet.Unauthorized, guest.describe)
    admin.revoke_key(key["id"])
    pytest.raises(sealnet.Unauthorized, session.describe)
    assert admin.audit(2)["entries"][0]["seq"] == 2
    assert admin.info()["recipient"] != admin.rotate()["recipient"]


def test_a_model_is_sealed_and_recovered(client, tmp_path):
    plain, sealed, saved, opened = (tmp_path / name for name in "abcd")
    MODEL.save(plain)
    assert stat.S_IMODE(plain.stat().st_mode) == 0o600
    recipient = client.info()["recipient"]
    subprocess.run(["sealnet", "seal", "--model", plain, "--to", recipient, "--out", sealed], check=True)
    with client.load(sealed) as session:
        session.save_model(saved)
    with pytest.raises(ValueError, match="sealnet unseal"):
        sealnet.Model.load(saved)
    subprocess.run(["sealnet", "unseal", saved, "--out", opened], check=True)
    assert (sealnet.Model.load(opened).weights["0.weight"] == W).all()


def test_damaged_and_newer_models_are_refused():
    data = MODEL.to_bytes()
    for size in range(len(data)):
        pytest.raises(ValueError, sealnet.Model.load, data[:size])
    with pytest.raises(ValueError, match="format 2"):
        sealnet.Model.load(data.replace(b'format\\": 1', b'format\\": 2'))


def test_darknet_cfg_range_and_weights(client):
    cfg = "[net]\ninputs=4\nbatch=8\n[connected]\noutput=3\nactivation=linear\n[softmax]\n"
    weights = struct.pack("<iiiq", 0, 2, 0, 0) + B.tobytes() + W.tobytes()
    with client.create(cfg=cfg, range=(0, 0), policy="open") as session:
        assert session.cfg_layers == 2
        session.set_darknet_weights(weights)
        close(session.predict(X)["scores"], X @ W.T + B)
        assert session.get_darknet_weights().endswith(weights[20:])
        assert W.tobytes() in session.get_tinymaix()


def test_an_export_past_tinymaixs_limits_warns(client):
    with client.create(
        {"input": [1, 6, 6]}, [{"type": "conv", "filters": 1, "size": 6}], policy="open"
    ) as wide:
        with pytest.warns(UserWarning, match="TM_MAX_KSIZE to 36 for layer 0"):
            assert wide.get_tinymaix().startswith(b"MAIX")


def test_the_documented_client(run_documented):
    scope = run_documented("client")
    assert (scope["labels"] == scope["y"]).mean() > 0.9
    assert scope["refusal"] == (400, "out_of_range", "layers[0].outputs")


def test_monitoring_and_request_ids(client, state):
    assert client.ready() == {"status": "ready"}
    with sealnet.Client(state_dir=state, token=(state / "metrics.token").read_text().strip()) as scraper:
        assert 'sealnet_requests_total{route="ready",outcome="answered"} 1\n' in scraper.metrics()
        with pytest.raises(sealnet.Forbidden) as caught:
            scraper.sessions()
    assert len(caught.value.request_id) == 16
    assert str(caught.value).endswith(f"[request {caught.value.request_id}]")
