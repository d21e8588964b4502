"""Sets a real daemon up so that an operation can succeed, with nothing but the document's own examples."""

from typing import Any

import requests  # type: ignore[import-untyped, unused-ignore]
from breaks import Json, operations

JSON = "application/json"

# The examples that must run first, on a session or dataset that is fresh from the example that creates it.
READY = ("layer", "workspace")
BEFORE = {
    "network": (),
    "layer": (),
    "output": (*READY, "forward"),
    "backward": (*READY, "forward"),
    "input_grad": (*READY, "forward", "backward"),
    "update": (*READY, "forward", "backward"),
    "loss": (*READY, "step"),
    "dataset_close": ("dataset_append",),
    "contribution": (*READY, "model_put", "step"),
    "average": (*READY, "contribution_add"),
}
# These need a session whose policy has a federation.
FEDERATED = ("contribution", "contribution_add", "average")
FILE_TAKERS = ("model_put", "contribution_add")


def example_of(operation: Json) -> Any:
    return operation.get("requestBody", {}).get("content", {}).get(JSON, {}).get("example")


class Stage:
    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = url, token
        self.http = requests.Session()
        self.http.trust_env = False
        self.http.headers["Authorization"] = f"Bearer {token}"
        self.document: Json = self.http.get(f"{url}/v1/openapi.json").json()
        self.operations = {
            operation["operationId"]: operation | dict(zip(("method", "path"), place.split(), strict=True))
            for place, operation in operations(self.document).items()
        }
        self.makers = {
            parameter: name
            for name, operation in self.operations.items()
            for status in ("201", "202")
            for link in operation["responses"].get(status, {}).get("links", {}).values()
            for parameter, source in link["parameters"].items()
            if source == "$response.body#/id"
        }

    def call(self, name: str, ids: Json, **options: Any) -> requests.Response:
        """Sends the operation's example, unless `options` hold another body."""
        operation = self.operations[name]
        if name in FILE_TAKERS and "data" not in options:
            options["data"] = self.file_for(name, ids)
        if name == "job_create" and "json" not in options:
            options["json"] = example_of(operation) | {"dataset": self.prepare("dataset_close")["dataset_id"]}
        if "data" not in options:
            options.setdefault("json", example_of(operation))
        return self.http.request(operation["method"], self.url + operation["path"].format(**ids), **options)

    def file_for(self, name: str, ids: Json) -> bytes:
        """The session's own model, or the contribution of a site that has trained it."""
        model: bytes = self.call("model_get", ids).content
        if name == "model_put":
            return model
        site = {"id": self.call("create", {}, json={}).json()["id"]}
        self.call("model_put", site, data=model)
        self.call("step", site)
        contribution: bytes = self.call("contribution", site).content
        self.call("delete", site)
        return contribution

    def create_federated(self) -> str:
        """A session of which this daemon is both the aggregator and the only site."""
        keys = self.call("info", {}).json()
        federation = {"aggregator": keys["recipient"], "sites": [keys["signer"]], "min_sites": 1}
        body = example_of(self.operations["create"]) | {
            "policy": {"profile": "open", "federation": federation}
        }
        return str(self.call("create", {}, json=body).json()["id"])

    def make_ids(self, name: str, **given: str) -> Json:
        """A value for each parameter of the operation's path, made as the document's links say."""
        ids: Json = dict(given)
        if name in FEDERATED and "id" not in ids:
            ids["id"] = self.create_federated()
        for key, parameter in self.operations[name]["parameters"].items():
            if parameter["in"] == "path" and key not in ids:
                maker = self.makers.get(key)
                within = (
                    self.prepare(maker) if maker == "job_create" else ids
                )  # a job's path names no session
                ids[key] = self.call(maker, within).json()["id"] if maker else parameter["example"]
        return ids

    def prepare(self, name: str, **given: str) -> Json:
        ids = self.make_ids(name, **given)
        for step in BEFORE.get(name, READY if "id" in ids else ()):
            self.call(step, ids).raise_for_status()
        return ids
