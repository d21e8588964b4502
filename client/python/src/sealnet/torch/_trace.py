"""Traces a module with torch.fx and runs the trace once, translating each operation as its shape shows."""

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx, nn

from sealnet.torch import _operations as ops
from sealnet.torch._builder import Builder, Value
from sealnet.torch._graph import Node, Unsupported

ROWS = 3
Translation = Callable[..., Node]

_ACTIVATIONS = {name: name for name in ("relu", "relu6", "selu", "silu", "tanh")} | {"sigmoid": "logistic"}
_ARITHMETIC = {
    "add": ("add", "iadd"),
    "sub": ("sub", "isub", "subtract"),
    "mul": ("mul", "imul", "multiply"),
    "div": ("div", "truediv", "itruediv", "divide", "true_divide"),
}
_RESHAPES = (
    "flatten",
    "unflatten",
    "view",
    "view_as",
    "reshape",
    "squeeze",
    "unsqueeze",
    "contiguous",
    "float",
)

# By the name that PyTorch gives the function and the method; a trailing underscore is dropped.
_FUNCTIONS: dict[str, Translation] = {
    "conv2d": ops.conv,
    "conv_transpose2d": ops.deconv,
    "linear": ops.linear,
    "batch_norm": ops.batch_norm,
    "group_norm": ops.group_norm,
    "max_pool2d": ops.max_pool,
    "avg_pool2d": ops.avg_pool,
    "adaptive_max_pool2d": partial(ops.adaptive_pool, "maxpool"),
    "adaptive_avg_pool2d": partial(ops.adaptive_pool, "avgpool"),
    "amax": partial(ops.reduce, "maxpool"),
    "mean": partial(ops.reduce, "avgpool"),
    "leaky_relu": ops.leaky_relu,
    "elu": ops.elu,
    "gelu": ops.gelu,
    "hardtanh": ops.hardtanh,
    "hardsigmoid": ops.hardsigmoid,
    "hardswish": ops.hardswish,
    "dropout": ops.dropout,
    "softmax": ops.softmax,
    "neg": ops.negate,
    **dict.fromkeys(("clamp", "clip"), ops.clamp),
    **dict.fromkeys(("cat", "concat", "concatenate"), ops.cat),
    **dict.fromkeys(("expand", "expand_as"), ops.expand),
    **dict.fromkeys(_RESHAPES, ops.reshape),
    **{name: partial(ops.activation, ours) for name, ours in _ACTIVATIONS.items()},
    **{name: partial(ops.arithmetic, op) for op, names in _ARITHMETIC.items() for name in names},
}
_READS_SPREAD = {name for names in _ARITHMETIC.values() for name in names}

# A module's function, and the attributes that are its further arguments.
_NORM = "running_mean running_var weight bias training momentum eps"
_MODULES: dict[type[nn.Module], tuple[str, str]] = {
    nn.Conv2d: ("conv2d", "weight bias stride padding dilation groups"),
    nn.ConvTranspose2d: ("conv_transpose2d", "weight bias stride padding output_padding groups dilation"),
    nn.Linear: ("linear", "weight bias"),
    nn.BatchNorm1d: ("batch_norm", _NORM),
    nn.BatchNorm2d: ("batch_norm", _NORM),
    nn.GroupNorm: ("group_norm", "num_groups weight bias eps"),
    nn.MaxPool2d: ("max_pool2d", "kernel_size stride padding dilation"),
    nn.AvgPool2d: ("avg_pool2d", "kernel_size stride padding ceil_mode count_include_pad divisor_override"),
    nn.AdaptiveMaxPool2d: ("adaptive_max_pool2d", "output_size"),
    nn.AdaptiveAvgPool2d: ("adaptive_avg_pool2d", "output_size"),
    nn.ReLU: ("relu", ""),
    nn.ReLU6: ("relu6", ""),
    nn.SELU: ("selu", ""),
    nn.SiLU: ("silu", ""),
    nn.Tanh: ("tanh", ""),
    nn.Sigmoid: ("sigmoid", ""),
    nn.LeakyReLU: ("leaky_relu", "negative_slope"),
    nn.ELU: ("elu", "alpha"),
    nn.GELU: ("gelu", "approximate"),
    nn.Hardtanh: ("hardtanh", "min_val max_val"),
    nn.Hardsigmoid: ("hardsigmoid", ""),
    nn.Hardswish: ("hardswish", ""),
    nn.Dropout: ("dropout", "p"),
    nn.Softmax: ("softmax", "dim"),
    nn.Flatten: ("flatten", ""),
    nn.Unflatten: ("unflatten", ""),
    nn.Identity: ("view", ""),
}


def _function_name(step: fx.Node) -> str:
    return str(getattr(step.target, "__name__", step.target)).removesuffix("_")


def _only_adds_axes(step: fx.Node) -> bool:
    """x[:, :, None, None], and the like."""
    if step.target is not operator.getitem or not isinstance(step.args[1], tuple):
        return False
    return all(part in (None, Ellipsis, slice(None)) for part in step.args[1])


class _Translator(fx.Interpreter):
    def __init__(self, root: nn.Module, graph: fx.Graph, input_shape: Sequence[int]) -> None:
        super().__init__(fx.GraphModule(root, graph))
        self.extra_traceback = False
        self.builder = Builder(root, input_shape)
        self.values: dict[fx.Node, Value] = {}
        self.output_node = self.builder.nodes[0]

    def run_node(self, n: fx.Node) -> Any:
        try:
            return self._run(n)
        except Unsupported as lack:
            raise Unsupported(f"cannot convert {self._describe(n)}: {lack}") from None
        except RuntimeError as cause:
            raise ValueError(f"{self._describe(n)} fails on that input shape: {cause}") from cause

    def _describe(self, step: fx.Node) -> str:
        if step.op == "call_module":
            return f"{type(self.fetch_attr(str(step.target))).__name__} at {step.target}"
        callers = list(step.meta.get("nn_module_stack", {}).values())
        return (
            f"{_function_name(step)} (node {step.name}) in {callers[-1][0] + '.' if callers else ''}forward"
        )

    def _run(self, step: fx.Node) -> Any:
        read = [source for source in step.all_input_nodes if source in self.values]
        versions = [self.env[source]._version for source in read]
        result = super().run_node(step)
        if step.op == "output":
            value = self.values.get(read[0]) if isinstance(result, torch.Tensor) and read else None
            if value is None or value.is_spread:
                raise Unsupported("a network gives one tensor, computed from its input")
            self.output_node = value.node
        elif step.op == "placeholder" and not self.values:
            self.values[step] = Value(self.builder.nodes[0], tuple(result.shape))
        elif read and not self._asks_for_shape(step, result):
            node = self._translate(step, result)
            self.values[step] = Value(node, tuple(result.shape))
            for source, version in zip(read, versions):
                if self.env[source]._version != version:
                    self._overwrite(self.values[source].node, node)
        return result

    @staticmethod
    def _asks_for_shape(step: fx.Node, result: object) -> bool:
        return _function_name(step) in ("size", "dim", "getattr") and not isinstance(result, torch.Tensor)

    def _overwrite(self, old: Node, new: Node) -> None:
        """After an operation in place, every view of its input holds the result."""
        self.values |= {step: Value(new, v.shape) for step, v in self.values.items() if v.node is old}

    def _translate(self, step: fx.Node, result: object) -> Node:
        args, kwargs = (
            fx.node.map_arg(given, lambda source: self.values.get(source) or self.env[source])
            for given in (step.args, step.kwargs)
        )
        name, more = self._look_up(step)
        if name not in _FUNCTIONS:
            raise Unsupported("sealnet has no such operation")
        if not isinstance(result, torch.Tensor) or result.dim() < 2 or len(result) != ROWS:
            raise Unsupported("it must give one tensor, with a row for each row of the input")
        spread = (self.values[source].is_spread for source in step.all_input_nodes if source in self.values)
        if name not in _READS_SPREAD and any(spread):
            raise Unsupported("only arithmetic can read an expanded value")
        self.builder.result = tuple(result.shape)
        return self._call(_FUNCTIONS[name], args, more, kwargs)

    def _call(self, translation: Translation, args: Any, more: list[Any], kwargs: Any) -> Node:
        try:
            bound = inspect.signature(translation).bind(self.builder, *args, *more, **kwargs)
        except TypeError as cause:
            raise Unsupported(f"sealnet lacks this form of it ({cause})") from None
        return translation(*bound.args, **bound.kwargs)

    def _look_up(self, step: fx.Node) -> tuple[str, list[Any]]:
        if step.op != "call_module":
            return "view" if _only_adds_axes(step) else _function_name(step), []
        module = self.fetch_attr(str(step.target))
        if getattr(module, "padding_mode", "zeros") != "zeros":
            raise Unsupported('padding_mode must be "zeros"')
        if module._forward_hooks or module._forward_pre_hooks:
            raise Unsupported("it has a forward hook, which tracing does not see")
        if len(step.args) + len(step.kwargs) > 1:
            raise Unsupported("it must be called with its input alone")
        name, attributes = _MODULES.get(type(module), ("", ""))
        return name, [getattr(module, attribute) for attribute in attributes.split()]


def trace(module: nn.Module, input_shape: Sequence[int]) -> tuple[list[Node], Node]:
    """The nodes in running order, the input first, and the output. `module` is in eval mode, on the CPU."""
    tracer = fx.Tracer()
    root = nn.Sequential(module) if tracer.is_leaf_module(module, "") else module
    # Further arguments of forward keep their defaults.
    further = list(inspect.signature(root.forward).parameters.values())[1:]
    if any(one.default is one.empty and one.kind is one.POSITIONAL_OR_KEYWORD for one in further):
        raise Unsupported("a network has one input, but forward needs more")
    try:
        graph = tracer.trace(root, {one.name: one.default for one in further if one.default is not one.empty})
    except (fx.proxy.TraceError, TypeError, RuntimeError) as cause:
        raise Unsupported(f"torch.fx cannot trace {type(module).__name__}: {cause}") from cause
    translator = _Translator(root, graph, input_shape)
    translator.run(torch.zeros(ROWS, *input_shape))
    return translator.builder.nodes, translator.output_node
