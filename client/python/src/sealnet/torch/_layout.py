"""Writes a graph as numbered lists, in which each layer reads the one before it."""

from sealnet._codec import Fields
from sealnet.torch._graph import Node, Source


def _write(nodes: list[Node], start: Node, names_start: bool) -> tuple[list[Fields], dict[str, Source]]:
    layers: list[Fields] = [{"type": "activation", "activation": "linear"}] if names_start else []
    tensors: dict[str, Source] = {}
    index, previous = {start: 0}, start
    for node in nodes:
        layer, inputs = dict(node.layer), node.inputs
        if node.type == "concat":
            layer["from"] = [index[source] for source in inputs]
        else:
            if inputs[-1] is previous and layer.get("op", "add") in ("add", "mul"):
                inputs = inputs[::-1]
            if inputs[0] is not previous:
                layers.append({"type": "concat", "from": [index[inputs[0]]]})
            if len(inputs) == 2:
                layer["from"] = index[inputs[1]]
        own = dict(node.tensors)
        for name, inner in node.lists.items():
            layer[name], inner_tensors = lay_out(inner, inputs[0])
            own |= {f"{name}.{key}": source for key, source in inner_tensors.items()}
        tensors |= {f"{len(layers)}.{key}": source for key, source in own.items()}
        index[node], previous = len(layers), node
        layers.append(layer)
    return layers, tensors


def lay_out(nodes: list[Node], start: Node) -> tuple[list[Fields], dict[str, Source]]:
    """The layers that run `nodes` on `start`, and their named tensors."""
    # `from` cannot name a list's input, so a list that needs it again opens with a layer that passes it on.
    reads = sum(node.inputs.count(start) for node in nodes)
    return _write(nodes, start, names_start=reads != 1 or nodes[0].type == "concat")
