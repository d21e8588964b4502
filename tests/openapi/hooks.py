"""Aims most of schemathesis's cases at real sessions, since a made-up id only ever gets 404."""

import os
import random
import re
from typing import Any

import schemathesis
from breaks import Json
from stage import BEFORE, FILE_TAKERS, JSON, READY, Stage, example_of

# After these succeed, their session or dataset is no longer as the next case needs it.
SPOILERS = (
    *("delete", "network", "layer", "layers_put", "model_put", "token_revoke", "key_revoke"),
    *("dataset_delete", "job_create", "contribution_add", "average"),
)
ROW_FIELDS = ("input", "labels", "truth", "grad", "inputs")

stage = Stage(os.environ["STAGE_URL"], os.environ["STAGE_TOKEN"])
prepared: dict[str, Json] = {}
chance = random.Random(0)


def name_of(case: Any) -> str:
    return str(case.operation.definition.raw["operationId"])


def real_ids(name: str) -> Json:
    if name in prepared:
        passes = BEFORE.get(name, READY)[len(READY) :]
        if all(stage.call(step, prepared[name]).ok for step in passes):
            return prepared[name]
        discard(name)
    prepared[name] = stage.prepare(name)
    return prepared[name]


def discard(name: str) -> None:
    if "id" in (ids := prepared.pop(name)):
        stage.call("delete", ids)


def fit_rows(case: Any, name: str) -> None:
    """Random tensors hardly ever suit the network, and would hide every other field from the daemon."""
    example = example_of(stage.operations[name])
    if name in FILE_TAKERS:
        case.body = stage.file_for(name, prepared[name])
    elif name == "job_create" and isinstance(case.body, dict):
        case.body |= {"dataset": stage.prepare("dataset_close")["dataset_id"]}
    elif case.media_type == JSON and isinstance(case.body, dict) and example and name != "network":
        others = {key: value for key, value in case.body.items() if key not in ROW_FIELDS}
        case.body = others | {key: example[key] for key in ROW_FIELDS if key in example}


def before_call(_context: Any, case: Any, _options: Any) -> None:
    name, given = name_of(case), case.path_parameters or {}
    made = [
        key for key in given if key in stage.makers and re.fullmatch(r"[\w-]{1,39}", str(given[key]), re.A)
    ]
    phase = case.meta.phase.name.value
    if not made or (phase == "fuzzing" and chance.random() < 0.1):
        return
    ids = real_ids(name)
    case.path_parameters = given | {key: ids[key] for key in made}
    if case.meta.generation.mode.is_positive and chance.random() < 0.6:
        fit_rows(case, name)


def after_call(_context: Any, case: Any, response: Any) -> None:
    name = name_of(case)
    with open(os.environ["STAGE_TALLY"], "a") as tally:
        print(name, response.status_code, file=tally)
    if response.status_code < 300 and name in SPOILERS and name in prepared:
        discard(name)


schemathesis.hook(before_call)
schemathesis.hook(after_call)
