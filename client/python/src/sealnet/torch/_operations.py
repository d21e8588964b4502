"""Each operation's translation. After the builder, each takes the arguments of PyTorch's function."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sealnet.torch._builder import Builder, Value, as_image
from sealnet.torch._graph import Node, Unsupported

MAX_SOURCES = 32
Size = int | Sequence[int]


def _pair(size: Size) -> list[int]:
    return [size, size] if isinstance(size, int) else [size[0], size[-1]]


def _brief(sizes: Size) -> Size:
    return sizes if isinstance(sizes, int) else sizes[0] if len(set(sizes)) == 1 else list(sizes)


def _require(condition: bool, lack: str) -> None:
    if not condition:
        raise Unsupported(lack)


# ---- Layers with tensors ----


def conv(
    b: Builder,
    input: Value,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Node:
    size = weight.shape[2:]
    if isinstance(padding, str):
        totals = [step * (length - 1) * (padding == "same") for step, length in zip(_pair(dilation), size)]
        padding = [side for total in totals for side in (total // 2, total - total // 2)]
    node = b.add("conv", input.image(), filters=b.result[1], size=_brief(size), bias=bias is not None)
    node.layer |= {"stride": _brief(stride), "padding": _brief(padding)}
    node.layer |= {"dilation": _brief(dilation), "groups": groups}
    return b.hold(node, weight=weight, bias=bias)


def deconv(
    b: Builder,
    input: Value,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Node:
    node = conv(b, input, weight, bias, stride, padding, dilation, groups)
    node.layer |= {"type": "deconv", "output_padding": _brief(output_padding)}
    return node


def linear(b: Builder, input: Value, weight: Tensor, bias: Tensor | None = None) -> Node:
    _require(len(input.shape) == 2, "its input must be flattened to [rows, features]")
    node = b.add("dense", input.node, outputs=b.result[1], bias=bias is not None)
    return b.hold(node, weight=weight, bias=bias)


def batch_norm(
    b: Builder,
    input: Value,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | None = 0.1,
    eps: float = 1e-5,
) -> Node:
    _require(running_mean is not None, "batchnorm needs track_running_stats=True")
    _require(weight is not None and bias is not None, "batchnorm needs affine=True")
    _require(momentum is not None, "batchnorm needs a momentum")
    node = b.add("batchnorm", input.channels(), eps=eps, momentum=momentum)
    return b.hold(node, weight=weight, bias=bias, running_mean=running_mean, running_var=running_var)


def group_norm(
    b: Builder,
    input: Value,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Node:
    node = b.add("groupnorm", input.channels(), groups=num_groups, eps=eps)
    ones = torch.ones(b.result[1])
    return b.hold(node, weight=ones if weight is None else weight, bias=ones * 0 if bias is None else bias)


# ---- Pools ----


def _pool(b: Builder, type: str, source: Node, size: Size, stride: Size | None, padding: Size) -> Node:
    """ceil_mode shows in the result's shape, and becomes more padding at the bottom and right."""
    sizes, strides, sides = _pair(size), _pair(stride or size), []
    for axis, before in enumerate(_pair(padding)):
        reach = (b.result[2 + axis] - 1) * strides[axis] + sizes[axis]
        sides += [before, max(before, reach - source.shape[1 + axis] - before)]
    return b.add(type, source, size=_brief(sizes), stride=_brief(strides), padding=_brief(sides))


def max_pool(
    b: Builder,
    input: Value,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Node:
    _require(_brief(dilation) == 1, "pools have no dilation")
    return _pool(b, "maxpool", input.image(), kernel_size, stride, padding)


def avg_pool(
    b: Builder,
    input: Value,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Node:
    node = _pool(b, "avgpool", input.image(), kernel_size, stride, padding)
    if divisor_override:
        return b.affine(node, math.prod(_pair(kernel_size)) / divisor_override, 0)
    top, left = _pair(padding)
    counted = [top, top, left, left] if count_include_pad else 0
    if node.layer["padding"] == _brief(counted):
        return node
    # Our pool counts all padding. Dividing by the same pool of ones takes out what PyTorch does not count.
    ones = b.affine(input.node, 0, 1)
    if _brief(counted) != 0:
        channels, height, width = ones.shape
        shape = (channels, height + 2 * top, width + 2 * left)
        ones = b.affine(b.add("avgpool", ones, shape=shape, size=1, padding=counted), 0, 1)
        padding = 0
    return b.add("elementwise", node, _pool(b, "avgpool", ones, kernel_size, stride, padding), op="div")


def adaptive_pool(
    type: str, b: Builder, input: Value, output_size: object, return_indices: bool = False
) -> Node:
    source, sizes, strides = input.image(), [], []
    if type == "avgpool" and b.result[2:] == (1, 1):
        return b.add(type, source)
    for length, count in zip(source.shape[1:], b.result[2:]):
        windows = [(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
        size, stride = windows[0][1], max(length // count, 1)
        is_even = windows == [(i * stride, i * stride + size) for i in range(count)]
        _require(is_even, f"pooling {length} to {count} takes uneven windows")
        sizes.append(size)
        strides.append(stride)
    return _pool(b, type, source, sizes, strides, 0)


def reduce(type: str, b: Builder, input: Value, dim: Size | None = None, keepdim: bool = False) -> Node:
    axes = {axis % 4 for axis in dim} if isinstance(dim, Sequence) else set()
    _require(axes == {2, 3}, "only height and width together can be reduced")
    if type == "avgpool":
        return b.add(type, input.image())
    return b.add(type, input.image(), size=_brief(input.shape[2:]))


# ---- Functions of each value ----


def activation(name: str, b: Builder, input: Value, inplace: bool = False) -> Node:
    return b.add("activation", input.node, shape=input.node.shape, activation=name)


def leaky_relu(b: Builder, input: Value, negative_slope: float = 0.01, inplace: bool = False) -> Node:
    names = {0: "relu", 0.01: "relie", 0.1: "leaky"}
    if negative_slope in names:
        return activation(names[negative_slope], b, input)
    above = b.affine(activation("relu", b, input), 1 - negative_slope, 0)
    return b.add("add", above, b.affine(input.node, negative_slope, 0), shape=input.node.shape)


def elu(b: Builder, input: Value, alpha: float = 1.0, inplace: bool = False) -> Node:
    _require(alpha == 1, "elu's alpha must be 1")
    return activation("elu", b, input)


def gelu(b: Builder, input: Value, approximate: str = "none") -> Node:
    _require(approximate == "none", 'gelu needs approximate="none"')
    return activation("gelu", b, input)


def clamp(b: Builder, input: Value, min: float | None = None, max: float | None = None) -> Node:
    names = {(-1, 1): "hardtan", (0, 6): "relu6", (0, None): "relu"}
    for bounds, name in names.items():
        if bounds == (min, max):
            return activation(name, b, input)
    raise Unsupported("the bounds must be -1 and 1, 0 and 6, or 0 alone")


def hardtanh(
    b: Builder, input: Value, min_val: float = -1, max_val: float = 1, inplace: bool = False
) -> Node:
    return clamp(b, input, min_val, max_val)


def hardsigmoid(b: Builder, input: Value, inplace: bool = False) -> Node:
    shifted = Value(b.affine(input.node, 1, 3), input.shape)
    return b.affine(activation("relu6", b, shifted), 1 / 6, 0)


def hardswish(b: Builder, input: Value, inplace: bool = False) -> Node:
    return b.add("elementwise", hardsigmoid(b, input), input.node, shape=input.node.shape, op="mul")


def dropout(b: Builder, input: Value, p: float = 0.5, training: bool = True, inplace: bool = False) -> Node:
    return b.add("dropout", input.node, shape=input.node.shape, probability=p) if p else input.node


def softmax(
    b: Builder, input: Value, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None
) -> Node:
    _require(len(input.shape) == 2 and dim in (None, 1, -1), "softmax must run along [rows, features]")
    return b.add("softmax", input.node, shape=input.node.shape)


# ---- Shapes, and operations on several values ----


def reshape(b: Builder, input: Value, *_: object, **__: object) -> Node:
    shape = b.result[1:]
    keeps_image = as_image(shape) == input.node.shape
    _require(keeps_image or len(shape) == 1, f"rows can be flattened, but not reshaped to {list(shape)}")
    return input.node


def expand(b: Builder, input: Value, *_: object) -> Node:
    """Arithmetic spreads a value for each channel by itself, and nothing else may read the result."""
    _require(b.result[1] == input.shape[1] and input.node.shape[1:] == (1, 1), "only channels can be spread")
    return input.node


def _with_constant(op: str, b: Builder, value: Value, constant: Any, comes_first: bool) -> Node:
    constant = torch.as_tensor(constant)
    _require(not constant.requires_grad, "a parameter can only be a layer's weight or bias")
    source = value.node
    if constant.numel() > 1:
        sizes = (1,) * (len(value.shape) - constant.dim()) + tuple(constant.shape)
        is_per_channel = b.result == value.shape and sizes[1] == constant.numel()
        _require(is_per_channel, "a constant must be one number, or one for each channel")
        source = value.channels()
    _require(not (op == "div" and comes_first), "a constant cannot be divided by a value")
    number = constant.flatten().float()
    if op == "sub":
        return b.affine(source, -1, number) if comes_first else b.affine(source, 1, -number)
    if op == "add":
        return b.affine(source, 1, number)
    return b.affine(source, number if op == "mul" else 1 / number, 0)


def arithmetic(op: str, b: Builder, input: Any, other: Any) -> Node:
    _require(any(isinstance(x, Value) and not x.is_spread for x in (input, other)), "no operand is whole")
    if not isinstance(other, Value):
        return _with_constant(op, b, input, other, comes_first=False)
    if not isinstance(input, Value):
        return _with_constant(op, b, other, input, comes_first=True)
    if input.shape == other.shape and input.node.shape == other.node.shape:
        if op == "add":
            return b.add("add", input.node, other.node, shape=input.node.shape)
        return b.add("elementwise", input.node, other.node, shape=input.node.shape, op=op)
    whole = as_image(b.result[1:])
    spreads = {input.node.shape, other.node.shape} == {whole, (whole[0], 1, 1)}
    _require(
        spreads and len(input.shape) == len(other.shape) == 4,
        "the operands must have one shape, or one of them a number for each channel",
    )
    return b.add("elementwise", input.node, other.node, op=op)


def negate(b: Builder, input: Value) -> Node:
    return b.affine(input.node, -1, 0)


def cat(b: Builder, tensors: Sequence[Value], dim: int = 0) -> Node:
    _require(dim % len(b.result) == 1, "values can only be joined along their channels")
    _require(all(isinstance(value, Value) for value in tensors), "a constant cannot be joined")
    sources = [value.node for value in tensors]
    _require(len({source.shape[1:] for source in sources}) == 1, "the images must have one height and width")
    while True:
        some, sources = sources[:MAX_SOURCES], sources[MAX_SOURCES:]
        joined = b.add("concat", *some, shape=(sum(part.shape[0] for part in some), *some[0].shape[1:]))
        if not sources:
            return joined
        sources.insert(0, joined)
