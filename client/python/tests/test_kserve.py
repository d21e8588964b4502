"""The Open Inference Protocol: through tritonclient, and by hand where that cannot send the request."""

import http.client
import json
import re
import subprocess
from contextlib import closing
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

import sealnet

LENGTH = "Inference-Header-Content-Length"
NETWORK = {"input": [2, 3, 4], "batch": 8, "seed": 1}
LAYERS = [{"type": "dense", "outputs": 7}, {"type": "softmax"}, {"type": "cost", "loss": "cross_entropy"}]
PIXELS = np.random.default_rng(1).integers(0, 256, (5, 2, 3, 4), np.uint8)
ROWS = (PIXELS / 255).astype(np.float32)
TYPES = {"FP32": np.float32, "FP64": np.float64, "FP16": np.float16, "BF16": ml_dtypes.bfloat16}


@pytest.fixture
def url(state):
    return (state / "endpoint").read_text().strip()


@pytest.fixture
def server(url):
    with closing(triton.InferenceServerClient(url.removeprefix("http://"))) as server:
        yield server


@pytest.fixture
def post(url):
    def post(session, body, headers=None):
        with closing(http.client.HTTPConnection(url.removeprefix("http://"))) as link:
            link.request(
                "POST", f"/v2/models/{session.id}/infer", body, bearer(session.token) | (headers or {})
            )
            reply = link.getresponse()
            return reply.status, json.loads(reply.read())

    return post


@pytest.fixture
def model(client):
    with client.create(NETWORK, LAYERS, policy="open") as session:
        yield session


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def infer(server, session, rows=ROWS, datatype="FP32", binary=True, token=None, **options):
    tensor = triton.InferInput("input", list(rows.shape), datatype).set_data_from_numpy(rows, binary)
    return server.infer(session.id, [tensor], headers=bearer(token or session.token), **options)


def asking(*names, **options):
    return [triton.InferRequestedOutput(name, **options) for name in names]


def refused(status, text, call, *arguments, **options):
    with pytest.raises(InferenceServerException, match=text) as caught:
        call(*arguments, **options)
    assert caught.value.status() == str(status)


def test_health_needs_no_token_but_metadata_does(server, client, model):
    assert server.is_server_live() and server.is_server_ready()
    refused(401, "token", server.get_server_metadata)
    refused(401, "token", server.get_model_metadata, model.id)
    assert server.get_server_metadata(bearer(model.token)) == {
        "name": "sealnet",
        "version": client.info()["version"],
        "extensions": ["binary_tensor_data"],
    }


@pytest.mark.parametrize(
    ("allowed", "more"),
    [("label", []), ("top", [("top", "INT64", [5])]), ("scores", [("scores", "FP32", [7])])],
)
def test_metadata_tells_what_an_inference_gives(server, client, allowed, more):
    outputs = [("labels", "INT64", []), *more]
    with client.create(
        NETWORK, LAYERS, policy={"output": allowed}, signers=[client.info()["signer"]]
    ) as session:
        assert server.get_model_metadata(session.id, headers=bearer(session.token)) == {
            "name": session.id,
            "versions": ["1"],
            "platform": "sealnet",
            "inputs": [{"name": "input", "datatype": "FP32", "shape": [-1, 2, 3, 4]}],
            "outputs": [{"name": name, "datatype": kind, "shape": [-1, *row]} for name, kind, row in outputs],
        }
        given = infer(server, session).get_response()["outputs"]
        assert [(each["name"], each["datatype"], each["shape"][1:]) for each in given] == outputs


def test_a_model_is_ready_once_built_and_has_one_version(server, client, model):
    headers = bearer(model.token)
    assert not server.is_model_ready(model.id, headers=headers)
    model.workspace()
    assert server.is_model_ready(model.id, headers=headers) and server.is_model_ready(model.id, "1", headers)
    assert server.get_model_metadata(model.id, "1", headers)["name"] == model.id
    reply = infer(server, model, model_version="1", request_id='é"\n', priority=1, timeout=5).get_response()
    assert (reply["model_name"], reply["model_version"], reply["id"]) == (model.id, "1", 'é"\n')
    assert not server.is_model_ready(model.id, "2", headers)
    refused(404, "only version", infer, server, model, model_version="2")
    with client.create() as empty:
        refused(409, "no layers", server.get_model_metadata, empty.id, headers=bearer(empty.token))


@pytest.mark.parametrize("binary_reply", [False, True])
@pytest.mark.parametrize(
    ("datatype", "binary"),
    [(name, binary) for name in [*TYPES, "UINT8"] for binary in (False, True) if binary or name != "BF16"],
)
def test_every_type_gives_what_predict_gives(server, model, datatype, binary, binary_reply):
    rows = PIXELS if datatype == "UINT8" else ROWS.astype(TYPES[datatype])
    expected = model.predict(rows if datatype == "UINT8" else rows.astype(np.float32))
    outputs = asking("scores", binary_data=binary_reply) + asking("labels", binary_data=not binary_reply)
    result = infer(server, model, rows, datatype, binary, outputs=outputs)
    assert ("data" in result.get_output("scores")) != binary_reply
    assert ("data" in result.get_output("labels")) == binary_reply
    for name in ("scores", "labels"):
        np.testing.assert_array_equal(result.as_numpy(name), expected[name], strict=True)


@pytest.mark.parametrize("count", [3, 300, 1100])  # in a packet's size, in a slot, and past a slot
def test_bodies_of_every_size_arrive_whole(server, client, count):
    rows = np.random.default_rng(count).random((count, 8000), np.float32)
    layers = [{"type": "activation", "activation": "linear"}]
    with client.create({"input": [8000], "batch": count}, layers, policy="open") as session:
        for _ in range(2):  # the first call opens the worker's window
            assert np.array_equal(infer(server, session, rows).as_numpy("scores"), rows)


def test_scores_do_not_pass_a_label_policy(server, client):
    with client.create(NETWORK, LAYERS, policy={"output": "label", "max_rows": 100}) as session:
        for names in (["scores"], ["labels", "scores"], ["top"]):
            for binary in (False, True):
                refused(
                    403, "policy forbids", infer, server, session, outputs=asking(*names, binary_data=binary)
                )
        refused(400, "classification", infer, server, session, outputs=asking("labels", class_count=7))
        assert session.describe()["rows_left"] == 100
        result = infer(
            server, session, parameters={"output": "scores", "outputs": "scores", "policy": "open"}
        )
        assert [each["name"] for each in result.get_response()["outputs"]] == ["labels"]
        log = [(each["action"], each["target"], each["status"]) for each in client.audit()["entries"]]
        assert ("kserve_infer", session.id, 403) in log


def test_top_and_scores_do_not_stand_for_each_other(server, client, model):
    refused(400, "in place of top", infer, server, model, outputs=asking("top"))
    with client.create(NETWORK, LAYERS, policy={"output": "top"}) as session:
        refused(403, "policy forbids", infer, server, session, outputs=asking("scores"))
        top = infer(server, session, outputs=asking("top")).as_numpy("top")
        np.testing.assert_array_equal(top, session.predict(ROWS)["top"])


def test_predict_itself_takes_no_outputs(client, model):
    with pytest.raises(sealnet.Error, match="unknown field"):
        client.call("POST", f"/v1/sessions/{model.id}/predict", {"input": ROWS, "outputs": ["labels"]})


def test_only_the_sessions_own_tokens_reach_it(server, client, model, post):
    stranger, lent = client.create_key("stranger"), model.create_token("predict")
    with client.create(NETWORK, LAYERS, policy="strict") as sibling:
        for token in (stranger["token"], sibling.token):
            refused(404, "session", infer, server, model, token=token)
            refused(404, "session", server.get_model_metadata, model.id, headers=bearer(token))
        status, reply = post(sibling, request(model_name=model.id))
        assert (status, reply["model_name"], len(reply["outputs"])) == (200, sibling.id, 1)
    infer(server, model, token=lent["token"])
    model.revoke_token(lent["id"])
    refused(401, "token", infer, server, model, token=lent["token"])
    client.revoke_key(stranger["id"])


def test_max_rows_counts_every_row_however_it_is_shaped(server, client):
    with client.create(NETWORK, LAYERS, policy={"max_rows": 16}) as session:
        infer(server, session)
        infer(server, session, ROWS.ravel(), binary=False, model_version="1")
        refused(400, "shape", infer, server, session, ROWS.reshape(1, -1))
        session.predict(ROWS)
        refused(403, "rows", infer, server, session)
        assert session.describe()["rows_left"] == 1
        infer(server, session, ROWS[:1])
        refused(403, "rows", infer, server, session, ROWS[:1])
        assert not server.is_model_ready(session.id, headers=bearer(session.token))


def test_a_keys_rate_holds(server, client, url):
    key = client.create_key("slow", {"rate": 1})
    with sealnet.Client(url, key["token"]) as tenant:
        session = tenant.create(NETWORK, LAYERS)
    refused(429, "second", lambda: [infer(server, session) for _ in range(50)])
    client.revoke_key(key["id"])


def test_refusals_reach_the_client_as_text(server, model):
    for algorithm in ("gzip", "deflate"):
        refused(400, "compressed", infer, server, model, request_compression_algorithm=algorithm)
    refused(400, "input", infer, server, model, np.full_like(ROWS, np.nan))
    refused(413, "batch", infer, server, model, np.concatenate([ROWS, ROWS]))


def tensor(**changes):
    return {"name": "input", "shape": [1, 24], "datatype": "FP32", "data": [0] * 24} | changes


def request(*inputs, **fields):
    return json.dumps({"inputs": inputs or [tensor()]} | fields).encode()


def raw(size, **changes):
    return request(tensor(data=None, parameters={"binary_data_size": size}, **changes))


def test_members_may_be_nested_null_reordered_or_chunked(model, post):
    expected = model.predict(PIXELS)["scores"].ravel()
    backwards = {"data": PIXELS.tolist(), "datatype": "UINT8", "shape": PIXELS.shape, "name": "input"}
    head = raw(PIXELS.size, shape=PIXELS.shape, datatype="UINT8")
    whole = head + PIXELS.tobytes()
    for status, reply in (
        post(model, request(backwards, id=None, outputs=None), {"Accept": "application/x-safetensors"}),
        post(model, (whole[at : at + 7] for at in range(0, len(whole), 7)), {LENGTH: len(head)}),
    ):
        assert status == 200 and "id" not in reply
        np.testing.assert_array_equal(np.float32(reply["outputs"][1]["data"]), expected)


SIZE = "inputs[0].parameters.binary_data_size"
BAD_REQUESTS = [
    (b"", b"", "missing_field", "inputs"),
    (request()[:-1], b"", "invalid_json", None),
    (request()[:-1] + b', "inputs": []}', b"", "duplicate_field", "inputs"),
    (request(input=[1]), b"", "unknown_field", "input"),
    (request(id="x" * 257), b"", "out_of_range", "id"),
    (request(tensor(), tensor()), b"", "invalid_value", "inputs"),
    (request(tensor(name="image")), b"", "unknown_choice", "inputs[0].name"),
    (request(tensor(datatype="BYTES")), b"", "unknown_choice", "inputs[0].datatype"),
    (request(tensor(shape=[-1, 24])), b"", "out_of_range", "inputs[0].shape"),
    (request(tensor(shape=[2**61 + 3, 8])), b"", "invalid_tensor", "inputs[0].shape"),
    (request(tensor(shape=[2, 24])), b"", "wrong_shape", "inputs[0].data"),
    (request(tensor(data=[[0]] * 24)), b"", "wrong_shape", "inputs[0].data"),
    (request(tensor(data=["0"] * 24)), b"", "wrong_type", "inputs[0].data"),
    (request(tensor(data=None)), b"", "missing_field", "inputs[0].data"),
    (request(tensor(datatype="UINT8", data=[256] * 24)), b"", "out_of_range", "inputs[0].data"),
    (request(tensor(datatype="UINT8", data=[0.5] * 24)), b"", "out_of_range", "inputs[0].data"),
    (request(tensor(parameters={"binary_data_size": 96})), bytes(96), "invalid_value", "inputs[0].data"),
    (request(), b"x", "wrong_length", "inputs[0].data"),
    (raw(96), b"", "wrong_length", SIZE),
    (raw(96), bytes(95), "wrong_length", SIZE),
    (raw(96), bytes(97), "wrong_length", SIZE),
    (raw(48), bytes(48), "wrong_length", SIZE),
    (raw(0, shape=[0, 24]), b"", "wrong_shape", "input"),
    (request(outputs=[{"name": "input_grad"}]), b"", "unknown_choice", "outputs[0].name"),
    (request(outputs=[{"name": "labels"}] * 2), b"", "duplicate_field", "outputs[1].name"),
    (request(outputs=["labels"]), b"", "wrong_type", "outputs[0]"),
]


def test_bad_requests_name_their_fault_and_change_nothing(model, post):
    for head, tail, code, field in BAD_REQUESTS:
        status, reply = post(model, head + tail, {LENGTH: len(head)} if tail else {})
        assert (status, reply.get("code"), reply.get("field")) == (400, code, field), head
    for length in ("", "0", "-1", "12x", str(2**64 + 5), str(len(request()) + 1)):
        status, reply = post(model, request(), {LENGTH: length})
        assert status == 400 and LENGTH in reply["error"]
    assert model.describe()["state"] == "building"


def test_the_manuals_example(state, monkeypatch):
    monkeypatch.setenv("SEALNET_STATE_DIR", str(state))
    page, scope = (Path(__file__).parents[3] / "docs/kserve.md").read_text(), {}
    *programs, command = re.findall(r"<!-- tested: kserve -->\n```\w+\n(.*?)```", page, re.DOTALL)
    exec("".join(programs), scope)
    for name in ("url", "model", "token"):
        monkeypatch.setenv(name, scope[name])
    reply = json.loads(subprocess.check_output(["bash", "-euc", command]))
    with scope["owner"], scope["session"] as session, closing(scope["server"]):
        expected = session.predict(np.ones((2, 4)))["labels"].tolist()
    assert scope["labels"].tolist() == expected and reply["outputs"][0]["data"] == expected[:1]
