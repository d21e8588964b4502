"""The served document is valid and whole, and a daemon does what its examples say."""

import pytest
from breaks import resolve
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator
from stage import JSON, example_of


@pytest.fixture
def conform(strict_document):
    def check(value, schema):
        Draft202012Validator(schema | {"components": strict_document["components"]}).validate(value)

    return check


@pytest.fixture
def run(stage, strict_document, conform):
    """Calls an operation, which must succeed, and holds both bodies to their schemas."""

    def call(name, ids, **options):
        place = stage.operations[name]
        operation = strict_document["paths"][place["path"]][place["method"].lower()]
        if (body := options.get("json", example_of(operation))) is not None:
            conform(body, operation["requestBody"]["content"][JSON]["schema"])
        reply = stage.call(name, ids, **options)
        assert reply.ok, f"{name}: {reply.text}"
        response = resolve(strict_document, operation["responses"][str(reply.status_code)])
        if place["method"] == "HEAD":
            return reply
        forms = response["content"]
        assert reply.headers["Content-Type"] in forms, name
        if reply.headers["Content-Type"] == JSON:
            conform(reply.json(), forms[JSON]["schema"])
        return reply

    return call


def test_the_document_is_valid(stage):
    OpenAPIV31SpecValidator(stage.document).validate()


def test_every_route_is_described(stage):
    for name, operation in stage.operations.items():
        assert "tags" in operation, f"no file in proto/openapi/ describes {name}"
        if JSON in operation.get("requestBody", {}).get("content", {}):
            assert example_of(operation), f"{name} has no example"


def test_every_example_runs(stage, run):
    for name in stage.operations:
        run(name, stage.prepare(name))


def test_every_form_of_reply_is_given_when_asked_for(stage, run):
    for name, operation in stage.operations.items():
        forms = operation["responses"].get("200", {}).get("content", {})
        for media in forms if "application/x-safetensors" in forms else ():
            assert run(name, stage.prepare(name), headers={"Accept": media}).headers["Content-Type"] == media


@pytest.mark.parametrize("policy", ["split", "private", "strict", {"output": "top", "max_rows": 99}])
def test_replies_conform_whatever_the_policy_hides(stage, run, policy):
    body = example_of(stage.operations["create"]) | {"policy": policy}
    ids = {"id": run("create", {}, json=body).json()["id"]}
    for name in (
        "layer",
        "step",
        "predict",
        "evaluate",
        "forward",
        "output",
        "plan",
        "model_put",
        "describe",
    ):
        run(name, ids)


def test_a_description_with_every_type_of_layer_conforms(stage, run):
    conv = {"type": "conv", "filters": 4, "size": [3, 1], "padding": [1, 1, 0, 0], "batchnorm": True}
    layers = [
        {"type": "crop", "size": 8},
        conv,
        {"type": "residual", "layers": [conv], "shortcut": [conv]},
        {"type": "add", "from": 1},
        {"type": "elementwise", "op": "mul", "from": -2},
        {"type": "concat", "from": [-1, -2]},
        {"type": "separable", "filters": 4, "size": 1},
        {"type": "deconv", "filters": 4, "size": 2, "stride": 2, "output_padding": [0, 1]},
        {"type": "batchnorm"},
        {"type": "groupnorm", "groups": 2},
        {"type": "activation", "activation": "gelu"},
        {"type": "maxpool", "size": 2},
        {"type": "avgpool"},
        {"type": "dropout"},
        {"type": "connected", "outputs": 2},
        {"type": "softmax"},
        {"type": "cost", "loss": "sse"},
    ]
    network = {
        "input": [1, 8, 8],
        "mean": [0.5],
        "std": [2],
        "seed": 1,
        "classes": ["a", "b"],
        "data": {"a": 1},
    }
    ids = {
        "id": run("create", {}, json={"policy": "open", "network": network, "layers": layers}).json()["id"]
    }
    shown = run("describe", ids).json()
    run("create", {}, json={key: shown[key] for key in ("network", "layers", "policy")})
    run("plan", ids)


def test_a_session_from_a_cfg_or_from_nothing_conforms(run):
    cfg = "[net]\ninputs=2\n[connected]\noutput=2\n[softmax]\n"
    for body in ({}, {"cfg": cfg, "range": [0, 0]}):
        run("describe", {"id": run("create", {}, json=body).json()["id"]})
