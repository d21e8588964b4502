"""Lists the changes between two OpenAPI documents that could break a caller. Additions are not among them.

usage: breaks.py OLD.json NEW.json
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Breaks = Iterator[str]

METHODS = ("get", "put", "post", "delete", "patch", "head", "options")
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
ANNOTATIONS = ("title", "description", "example", "examples", "deprecated", "default")
# Any other keyword, such as `pattern`, counts as narrowing a request whenever it is new or changed.
UNDERSTOOD = (
    *("type", "enum", "properties", "required", "additionalProperties", "items"),
    *(*LOWER_BOUNDS, *UPPER_BOUNDS, *ANNOTATIONS),
)


def resolve(document: Json, node: Json) -> Json:
    if "$ref" not in node:
        return node
    target = document
    for key in node["$ref"].split("/")[1:]:
        target = target[key]
    return resolve(document, target) | {key: value for key, value in node.items() if key != "$ref"}


def alternatives(document: Json, schema: Json) -> list[Json]:
    """The schema as a list of those with one type each, or none."""
    schema = resolve(document, schema)
    for keyword in ("oneOf", "anyOf"):
        if keyword in schema:
            shared = {key: value for key, value in schema.items() if key != keyword}
            return [one | shared for member in schema[keyword] for one in alternatives(document, member)]
    if isinstance(schema.get("type"), list):
        return [schema | {"type": kind} for kind in schema["type"]]
    return [schema]


def narrowings(old: Json, new: Json, place: str) -> Breaks:
    """What a request could once hold, and now cannot."""
    for key in LOWER_BOUNDS:
        if key in new and (key not in old or new[key] > old[key]):
            yield f"{place}: {key} rose to {new[key]}"
    for key in UPPER_BOUNDS:
        if key in new and (key not in old or new[key] < old[key]):
            yield f"{place}: {key} fell to {new[key]}"
    for key in new:
        if key not in UNDERSTOOD and new[key] != old.get(key):
            yield f"{place}: {key} is new or changed"
    for name in new.get("required", []):
        if name not in old.get("required", []):
            yield f"{place}.{name}: is now required"
    if "enum" in new and "enum" not in old:
        yield f"{place}: now takes only {new['enum']}"
    if new.get("additionalProperties") is False and old.get("additionalProperties") is not False:
        yield f"{place}: no longer takes other fields"
    if "default" in old and new.get("default") != old["default"]:
        yield f"{place}: the default is no longer {json.dumps(old['default'])}"


class Schemas:
    """Compares the schemas of requests, or those of replies."""

    def __init__(self, old: Json, new: Json, *, of_request: bool) -> None:
        self.old, self.new, self.of_request = old, new, of_request
        self.underway: set[tuple[int, int]] = set()  # ends the walk through a schema that holds itself

    def compare(self, old: Json, new: Json, place: str) -> list[str]:
        pair = id(old), id(new)
        if pair in self.underway or not (old or new):
            return []
        self.underway.add(pair)
        found = list(self.unions(alternatives(self.old, old), alternatives(self.new, new), place))
        self.underway.remove(pair)
        return found

    def unions(self, olds: list[Json], news: list[Json], place: str) -> Breaks:
        for old in olds:
            heirs = [new for new in news if self.keeps_type(old.get("type"), new.get("type"))]
            if heirs:
                yield from min((list(self.single(old, new, place)) for new in heirs), key=len)
            else:
                yield f"{place}: the type is no longer {old.get('type', 'any')}"
        known = [old.get("type") for old in olds]
        for new in news:
            if not self.of_request and None not in known and new.get("type") not in known:
                yield f"{place}: the type may now be {new.get('type', 'any')}"

    def keeps_type(self, old: str | None, new: str | None) -> bool:
        if self.of_request:
            return new in (old, None) or (old, new) == ("integer", "number")
        return old in (new, None)

    def single(self, old: Json, new: Json, place: str) -> Breaks:
        for value in old.get("enum", []):
            if value not in new.get("enum", [value]):
                yield f"{place}: the value {json.dumps(value)} is gone"
        for name, field in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from self.compare(field, new["properties"][name], f"{place}.{name}")
            else:
                yield f"{place}.{name}: the field is gone"
        for key, suffix in (("items", "[]"), ("additionalProperties", ".*")):
            if isinstance(old.get(key, {}), dict) and isinstance(new.get(key, {}), dict):
                yield from self.compare(old.get(key, {}), new.get(key, {}), place + suffix)
        if self.of_request:
            yield from narrowings(old, new, place)
            return
        for name in old.get("required", []):
            if name not in new.get("required", []):
                yield f"{place}.{name}: may now be left out"


class Documents:
    def __init__(self, old: Json, new: Json) -> None:
        self.old, self.new = old, new
        self.requests, self.replies = Schemas(old, new, of_request=True), Schemas(old, new, of_request=False)

    def breaks(self) -> Breaks:
        news = operations(self.new)
        for place, old in operations(self.old).items():
            if place not in news:
                yield f"{place}: the route is gone"
                continue
            if old["operationId"] != news[place]["operationId"]:
                yield f"{place}: the operationId is no longer {old['operationId']}"
            for part in (access, self.parameters, self.request, self.responses):
                yield from part(old, news[place], place)

    def parameters(self, old: Json, new: Json, place: str) -> Breaks:
        olds, news = old["parameters"], new["parameters"]
        for name, parameter in olds.items():
            if name in news:
                yield from self.requests.compare(parameter["schema"], news[name]["schema"], f"{place} {name}")
            else:
                yield f"{place} {name}: the parameter is gone"
        for name, parameter in news.items():
            if parameter.get("required") and not olds.get(name, {}).get("required"):
                yield f"{place} {name}: is now required"

    def request(self, old: Json, new: Json, place: str) -> Breaks:
        old = resolve(self.old, old.get("requestBody", {}))
        new = resolve(self.new, new.get("requestBody", {}))
        if new.get("required") and not old.get("required"):
            yield f"{place}: now needs a body"
        if new.get("x-max-bytes", float("inf")) < old.get("x-max-bytes", 0):
            yield f"{place}: now takes at most {new['x-max-bytes']} bytes"
        yield from content(self.requests, old, new, f"{place} request")

    def responses(self, old: Json, new: Json, place: str) -> Breaks:
        for status, response in old["responses"].items():
            if status not in new["responses"]:
                yield f"{place} {status}: the status is gone"
                continue
            was, now = resolve(self.old, response), resolve(self.new, new["responses"][status])
            yield from content(self.replies, was, now, f"{place} {status}")
            for name in was.get("headers", {}):
                if name not in now.get("headers", {}):
                    yield f"{place} {status}: the header {name} is gone"


def operations(document: Json) -> dict[str, Json]:
    """Each operation by its "METHOD /path", with the security and parameters that it inherits."""
    found = {}
    for path, item in document["paths"].items():
        for method in filter(item.__contains__, METHODS):
            listed = item.get("parameters", []) + item[method].get("parameters", [])
            parameters = {one["name"]: one for one in (resolve(document, entry) for entry in listed)}
            inherited = {"security": document.get("security", [])}
            found[f"{method.upper()} {path}"] = inherited | item[method] | {"parameters": parameters}
    return found


def access(old: Json, new: Json, place: str) -> Breaks:
    if new["security"] and not old["security"]:
        yield f"{place}: now needs a token"
    for role in old.get("x-roles", []):
        if new["security"] and role not in new.get("x-roles", []):
            yield f"{place}: no longer admits the role {role}"
    for need in new.get("x-policy", []):
        if need not in old.get("x-policy", []):
            yield f"{place}: now needs {need} of the policy"


def content(schemas: Schemas, old: Json, new: Json, place: str) -> Breaks:
    for media, form in old.get("content", {}).items():
        if media in new.get("content", {}):
            yield from schemas.compare(form.get("schema", {}), new["content"][media].get("schema", {}), place)
        else:
            yield f"{place}: {media} is gone"


def main() -> int:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    old, new = (json.loads(Path(path).read_text()) for path in sys.argv[1:])
    found = list(dict.fromkeys(Documents(old, new).breaks()))
    for line in found:
        print(line, file=sys.stderr)
    print(f"{len(found)} breaks of the {len(operations(old))} operations in {sys.argv[1]}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
