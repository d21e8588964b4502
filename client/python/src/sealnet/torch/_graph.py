"""A graph of sealnet layers, and the passes that merge several into one."""

from collections import defaultdict
from dataclasses import dataclass, field

import torch

from sealnet._codec import Fields

MAX_NESTING = 6
_TAKES_ACTIVATION = {"conv", "deconv", "dense", "batchnorm", "groupnorm", "add", "elementwise"}


class Unsupported(ValueError):
    """The module does something that no sealnet layer does. The message says what, and where."""


@dataclass(frozen=True)
class Source:
    """Where a named tensor's values come from: `tensor`, less `offset`."""

    tensor: torch.Tensor
    offset: torch.Tensor | None = None


@dataclass(eq=False)
class Node:
    layer: Fields
    inputs: list["Node"]
    shape: tuple[int, ...]  # channels, height, width
    tensors: dict[str, Source] = field(default_factory=dict)
    # A residual layer's lists. Each reads inputs[0], and its last node is its output.
    lists: dict[str, list["Node"]] = field(default_factory=dict)

    @property
    def type(self) -> str:
        return str(self.layer["type"])

    @property
    def nesting(self) -> int:
        return max((1 + node.nesting for nodes in self.lists.values() for node in nodes), default=0)


def _readers(nodes: list[Node]) -> dict[Node, list[Node]]:
    readers = defaultdict(list)
    for node in nodes:
        for source in node.inputs:
            readers[source].append(node)
    return readers


def _needed(nodes: list[Node], output: Node) -> list[Node]:
    needed = {output}
    for node in reversed(nodes):
        if node in needed:
            needed.update(node.inputs)
    return [node for node in nodes if node in needed]


def _absorb_batchnorm(host: Node, norm: Node) -> bool:
    if host.type not in ("conv", "deconv", "dense") or "batchnorm" in host.layer:
        return False
    frozen = norm.layer.get("frozen", False)
    # A frozen layer freezes its batchnorm; and behind a frozen batchnorm, a bias would still learn.
    if host.layer.get("frozen", False) != frozen and (not frozen or "bias" in host.tensors):
        return False
    host.layer.pop("bias")
    host.layer["batchnorm"] = {name: value for name, value in norm.layer.items() if name != "type"}
    host.tensors |= {f"bn.{name}": source for name, source in norm.tensors.items()}
    if bias := host.tensors.pop("bias", None):  # all that it does is shift the mean
        host.tensors["bn.running_mean"] = Source(norm.tensors["running_mean"].tensor, bias.tensor)
    return True


def _absorb(host: Node, node: Node) -> bool:
    if "activation" in host.layer:
        return False
    if node.type == "activation" and host.type in _TAKES_ACTIVATION:
        host.layer["activation"] = node.layer["activation"]
        return True
    return node.type == "batchnorm" and _absorb_batchnorm(host, node)


def _fold(nodes: list[Node]) -> list[Node]:
    readers, moved = _readers(nodes), dict[Node, Node]()
    for node in nodes[1:]:
        is_only_reader = len(readers[node.inputs[0]]) == 1
        node.inputs = [moved.get(source, source) for source in node.inputs]
        if is_only_reader and _absorb(node.inputs[0], node):
            moved[node] = node.inputs[0]
    return [node for node in nodes if node not in moved]


def _branch(end: Node, fork: Node) -> set[Node]:
    """What `end` is computed from after `fork`, itself included."""
    found, waiting = set(), [end]
    while waiting:
        node = waiting.pop()
        if node is not fork and node not in found:
            found.add(node)
            waiting += node.inputs
    return found


def _make_residual(nodes: list[Node], total: Node, fork: Node) -> list[Node]:
    """Moves the sum's two branches into it, unless something else reads from them."""
    main, shortcut = sorted((_branch(end, fork) for end in total.inputs), key=len, reverse=True)
    inside = main | shortcut
    outside = [node for node in nodes if node not in inside]
    if not main or main & shortcut or max(node.nesting for node in inside) >= MAX_NESTING:
        return nodes
    if any(inside.intersection(node.inputs) for node in outside if node is not total):
        return nodes
    total.layer["type"], total.inputs = "residual", [fork]
    for name, branch in (("layers", main), ("shortcut", shortcut)):
        if branch:
            total.lists[name] = [node for node in nodes if node in branch]
    return outside


def _gather_residuals(nodes: list[Node]) -> list[Node]:
    place = {node: index for index, node in enumerate(nodes)}
    dominators = {nodes[0]: {nodes[0]}}  # the nodes that every path from the input passes
    for node in nodes[1:]:
        common = set.intersection(*(dominators[source] for source in node.inputs))
        dominators[node] = common | {node}
        if node.type == "add":
            nodes = _make_residual(nodes, node, max(common, key=place.__getitem__))
    return nodes


def simplify(nodes: list[Node], output: Node) -> list[Node]:
    """`nodes` are in running order, the input first. So is the result, which ends in the output."""
    return _gather_residuals(_fold(_needed(nodes, output)))
