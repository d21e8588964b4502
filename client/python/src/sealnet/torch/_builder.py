"""What an operation's translation works with: traced values, and the graph that it adds layers to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from sealnet.torch._graph import Node, Source, Unsupported


def as_image(shape: Sequence[int]) -> tuple[int, ...]:
    """One row as channels, height and width."""
    return (*shape, 1, 1)[:3] if len(shape) < 3 else tuple(shape)


@dataclass(frozen=True)
class Value:
    """A tensor that depends on the input. Its node has the same numbers, but is never flattened."""

    node: Node
    shape: tuple[int, ...]  # PyTorch's, with the rows

    def channels(self) -> Node:
        """Its node, for a layer that treats channels apart."""
        if as_image(self.shape[1:]) != self.node.shape:
            raise Unsupported("only a linear layer, an activation or dropout can follow a reshaped image")
        return self.node

    @property
    def is_spread(self) -> bool:
        """Whether `expand` has repeated its node's numbers over height and width."""
        return math.prod(self.shape[1:]) != math.prod(self.node.shape)

    def image(self) -> Node:
        if len(self.shape) != 4:
            raise Unsupported("its input must be [rows, channels, height, width]")
        return self.channels()


class Builder:
    def __init__(self, module: torch.nn.Module, input_shape: Sequence[int]) -> None:
        self.nodes = [Node({"type": "input"}, [], as_image(input_shape))]
        self.result: tuple[int, ...] = ()  # the shape that PyTorch gave for the operation in hand
        self._parameters = {id(parameter) for parameter in module.parameters()}
        self._taken: set[int] = set()

    def add(self, type: str, *inputs: Node, shape: tuple[int, ...] | None = None, **fields: Any) -> Node:
        self.nodes.append(Node({"type": type} | fields, list(inputs), shape or as_image(self.result[1:])))
        return self.nodes[-1]

    def hold(self, node: Node, **tensors: torch.Tensor | None) -> Node:
        """Gives a layer its tensors, and freezes it if none of them learns."""
        present = {name: tensor for name, tensor in tensors.items() if tensor is not None}
        for name, tensor in present.items():
            if isinstance(tensor, Value) or (tensor.requires_grad and id(tensor) not in self._parameters):
                raise Unsupported(f"its {name} is computed, not a parameter")
            if tensor.requires_grad and id(tensor) in self._taken:
                raise Unsupported(f"its {name} is used twice, and layers cannot share weights")
            self._taken.add(id(tensor))
            node.tensors[name] = Source(tensor)
        learns = {present[name].requires_grad for name in ("weight", "bias") if name in present}
        if len(learns) > 1:
            raise Unsupported("only one of its weight and bias requires grad, and a layer is frozen whole")
        if learns == {False}:
            node.layer["frozen"] = True
        return node

    def affine(self, source: Node, scale: Any, shift: Any) -> Node:
        """x * scale + shift for constants, as a frozen batchnorm whose variance and eps add up to 1."""
        eps, ones = 2.0**-10, torch.ones(source.shape[0])
        node = self.add("batchnorm", source, shape=source.shape, eps=eps)
        return self.hold(
            node, weight=ones * scale, bias=ones * shift, running_mean=ones * 0, running_var=ones - eps
        )
