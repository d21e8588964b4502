"""The check of the contract fails on each kind of break, and passes additions."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest
from breaks import Documents

HERE = Path(__file__).parent
BASELINE = json.loads((HERE / "baseline.json").read_text())
GONE = object()
STEP = "paths|/v1/sessions/{id}/step|post|"
STEP_BODY = STEP + "requestBody|content|application/json|schema|"
SCHEMAS = "components|schemas|"


def changed(place, value):
    """The baseline with one value set, removed, or (at "+") appended."""
    node = document = copy.deepcopy(BASELINE)
    *keys, last = place.split("|")
    for key in keys:
        node = node[key]
    if last == "+":
        node.append(value)
    elif value is GONE:
        del node[int(last) if isinstance(node, list) else last]
    else:
        node[last] = value
    return document


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("paths|/v1/info", GONE, "GET /v1/info: the route is gone"),
        ("paths|/v1/keys|get", GONE, "GET /v1/keys: the route is gone"),
        ("paths|/healthz|get|security", GONE, "now needs a token"),
        ("paths|/v1/sessions|post|requestBody|required", True, "now needs a body"),
        (STEP + "operationId", "train", "operationId is no longer step"),
        (STEP + "x-roles", ["admin"], "no longer admits the role train"),
        (STEP + "x-policy|+", "tune", "now needs tune"),
        (STEP + "parameters", [{"name": "v", "in": "query", "required": True}], "v: is now required"),
        (STEP + "responses|409", GONE, "409: the status is gone"),
        (STEP + "requestBody|x-max-bytes", 9, "at most 9 bytes"),
        (STEP + "requestBody|content|application/x-safetensors", GONE, "x-safetensors is gone"),
        (STEP_BODY + "properties|want", GONE, "request.want: the field is gone"),
        (STEP_BODY + "required|+", "labels", "request.labels: is now required"),
        ("components|responses|429|headers|Retry-After", GONE, "the header Retry-After is gone"),
        (SCHEMAS + "Id|maxLength", 8, "id: maxLength fell to 8"),
        (SCHEMAS + "Activation|enum|1", GONE, 'activation: the value "relu" is gone'),
        (SCHEMAS + "Layer|oneOf|4", GONE, 'the value "dropout" is gone'),
        (SCHEMAS + "Pair|oneOf|1", GONE, "size: the type is no longer array"),
        (SCHEMAS + "Positive|minimum", 2, "minimum rose to 2"),
        (SCHEMAS + "Tensor|maxItems", 9, "input: maxItems fell to 9"),
        (SCHEMAS + "Recipient|pattern", "^age1", "pattern is new or changed"),
        (SCHEMAS + "Recipient|enum", ["age1"], "now takes only"),
        (SCHEMAS + "Network|properties|data|additionalProperties", False, "no longer takes other fields"),
        (SCHEMAS + "Network|properties|batch|default", 32, "the default is no longer 64"),
        (SCHEMAS + "SgdOptimizer|properties|momentum|type", "integer", "the type is no longer number"),
        (SCHEMAS + "Error|properties|field", GONE, "400.field: the field is gone"),
        (SCHEMAS + "Info|required|0", GONE, "200.version: may now be left out"),
        (SCHEMAS + "Info|properties|version|type", "integer", "version: the type is no longer string"),
        (SCHEMAS + "Info|properties|version|type", ["string", "null"], "the type may now be null"),
        (SCHEMAS + "Info|properties|sandbox|enum|1", GONE, 'the value "weak" is gone'),
    ],
)
def test_a_break_is_named(place, value, message):
    assert any(message in line for line in Documents(BASELINE, changed(place, value)).breaks())


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("paths|/v1/new", BASELINE["paths"]["/v1/info"]),
        (STEP + "summary", "Other words"),
        (STEP + "responses|202", {"description": "Accepted"}),
        (STEP_BODY + "properties|weight", {"type": "number"}),
        (STEP_BODY + "required", GONE),
        (STEP_BODY + "properties|expect_step|type", ["number", "null"]),
        (SCHEMAS + "Activation|enum|+", "mish"),
        (SCHEMAS + "Layer|oneOf|+", {"type": "object", "properties": {"type": {"enum": ["attention"]}}}),
        (SCHEMAS + "Network|properties|batch|maximum", 1 << 20),
        (SCHEMAS + "Info|properties|uptime", {"type": "integer"}),
        (SCHEMAS + "Error|required|+", "field"),
    ],
)
def test_an_addition_passes(place, value):
    assert list(Documents(BASELINE, changed(place, value)).breaks()) == []


def test_the_program_fails_on_a_break(tmp_path):
    new = tmp_path / "new.json"
    new.write_text(json.dumps(changed("paths|/v1/info", GONE)))
    command = [sys.executable, "-B", HERE / "breaks.py", HERE / "baseline.json", new]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (1, "GET /v1/info: the route is gone\n")
