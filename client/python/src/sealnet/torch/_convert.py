"""A module as a sealnet model, and a model's weights back in the module."""

import copy
from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import nn

from sealnet._codec import Array, Fields, FilePath
from sealnet.model import Model
from sealnet.torch._graph import Source, simplify
from sealnet.torch._layout import lay_out
from sealnet.torch._trace import trace


def _state(module: nn.Module) -> dict[str, torch.Tensor]:
    return dict(chain(module.named_parameters(), module.named_buffers()))


def _translate(module: nn.Module, shape: Sequence[int]) -> tuple[list[Fields], dict[str, Source], nn.Module]:
    """Also gives the copy of the module in which the sources lie. The module itself is left as it is."""
    if len(shape) not in (1, 3) or min(shape) < 1:
        raise ValueError(f"the input is one row, [channels, height, width] or [features], not {list(shape)}")
    with torch.inference_mode(False), torch.enable_grad():
        twin = copy.deepcopy(module).cpu().float().eval()
        start, *nodes = simplify(*trace(twin, shape))
    return *lay_out(nodes, start), twin


def _values(source: Source) -> Array:
    tensor = source.tensor if source.offset is None else source.tensor - source.offset
    values: Array = tensor.detach().contiguous().numpy()
    return values


def convert(module: nn.Module, input: Sequence[int], *, loss: str | None = None, **network: Any) -> Model:
    """The model that computes what `module` does on rows of the shape `input`.

    `loss` ends it in that cost, behind a softmax for "cross_entropy". Further arguments are fields of the
    network, such as `batch` and `optimizer`. Raises Unsupported.
    """
    layers, sources, _ = _translate(module, input)
    if loss == "cross_entropy":
        if layers[-1]["type"] != "softmax":
            layers.append({"type": "softmax"})
    elif loss is not None:
        layers.append({"type": "cost", "loss": loss})
    weights = {name: _values(source) for name, source in sources.items()}
    return Model({"input": list(input)} | network, layers, weights)


def load_into(module: nn.Module, model: Model | bytes | FilePath) -> None:
    """Copies a plain model's weights into a module of the same design: all of them, or none."""
    if not isinstance(model, Model):
        model = Model.load(model)
    _, sources, twin = _translate(module, model.network["input"])
    for name in sorted(sources.keys() | model.weights.keys()):
        wanted = list(sources[name].tensor.shape) if name in sources else "absent"
        found = list(model.weights[name].shape) if name in model.weights else "absent"
        if wanted != found:
            raise ValueError(f"the tensor {name} is {found} in the model, but {wanted} in the module")
    state = _state(module)
    original = {id(tensor): state[key] for key, tensor in _state(twin).items() if key in state}
    with torch.no_grad():
        for name, source in sources.items():
            if id(source.tensor) in original:  # the others are constants
                values = torch.tensor(model.weights[name])
                original[id(source.tensor)].copy_(values if source.offset is None else values + source.offset)
