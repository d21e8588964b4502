"""The workloads in eager PyTorch, with activations in place and the fused optimiser."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.measure import CLASSES, Job, Json, Step
from bench.peers.process import serve

Stage = Callable[[Tensor], Tensor]

ACTIVATIONS: dict[str, list[Stage]] = {
    "linear": [],
    "relu": [torch.relu_],
    "tanh": [torch.tanh_],
    "leaky": [partial(functional.leaky_relu_, negative_slope=0.1)],
}


def run(stages: list[Stage], x: Tensor) -> Tensor:
    for stage in stages:
        x = stage(x)
    return x


class Builder:
    """Turns layers into stages. A probe row passes through each, which gives the next its input's shape."""

    def __init__(self) -> None:
        self.modules = nn.ModuleList()

    def stages(self, layers: list[Json], probe: Tensor) -> list[Stage]:
        stages: list[Stage] = []
        for layer in layers:
            added = self._layer(layer, probe) + ACTIVATIONS[layer.get("activation", "linear")]
            self.modules.extend(stage for stage in added if isinstance(stage, nn.Module))
            probe = run(added, probe)
            stages += added
        return stages

    def _layer(self, layer: Json, probe: Tensor) -> list[Stage]:
        channels = probe.shape[1]
        match layer["type"]:
            case "conv":
                return convolution(layer, channels)
            case "separable":
                depthwise = convolution(layer | {"filters": channels, "groups": channels}, channels)
                pointwise = convolution(layer | {"size": 1, "stride": 1, "padding": 0}, channels)
                return depthwise + ACTIVATIONS[layer["activation"]] + pointwise
            case "residual":
                body, shortcut = (self.stages(layer.get(key, []), probe) for key in ("layers", "shortcut"))
                return [lambda x: run(body, x).add_(run(shortcut, x))]
            case "dense":
                flatten: list[Stage] = [nn.Flatten()] if probe.dim() > 2 else []
                return [*flatten, nn.Linear(probe[0].numel(), layer["outputs"])]
            case "maxpool":
                return [nn.MaxPool2d(layer["size"], layer.get("stride"))]
            case "avgpool":
                return [nn.AdaptiveAvgPool2d(1)]
            case "softmax":
                return []  # the loss and the label both come from the logits
        raise SystemExit(f"the PyTorch peer has no {layer['type']} layer")


def convolution(layer: Json, channels: int) -> list[Stage]:
    normalised = layer.get("batchnorm", False)
    window = {key: layer[key] for key in ("stride", "padding", "groups") if key in layer}
    conv = nn.Conv2d(channels, layer["filters"], layer["size"], bias=not normalised, **window)
    return [conv, nn.BatchNorm2d(layer["filters"])] if normalised else [conv]


def sgd_for(model: nn.Module, spec: Json) -> torch.optim.SGD:
    sgd = spec["network"]["optimizer"]
    return torch.optim.SGD(
        model.parameters(), sgd["lr"], sgd["momentum"], weight_decay=sgd["decay"], fused=True
    )


def prepare(job: Job, layout: str) -> Step:
    torch.set_num_threads(job.threads)
    spec, shape, builder = job.spec(), job.input_shape(), Builder()
    with torch.no_grad():
        stages = builder.stages(spec["layers"], torch.rand(1, *shape[1:]))
    builder.modules.to(memory_format=getattr(torch, layout)).train(job.train)
    rows = torch.rand(shape).contiguous(memory_format=getattr(torch, layout))

    def predict() -> None:
        with torch.inference_mode():
            run(stages, rows).argmax(dim=1)

    if not job.train:
        return predict
    labels = torch.arange(shape[0]) % CLASSES
    optimizer = sgd_for(builder.modules, spec)

    def step() -> None:
        loss = functional.cross_entropy(run(stages, rows), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


if __name__ == "__main__":
    # The first optimiser imports much of PyTorch, which belongs to the idle start and not to training.
    torch.optim.SGD([torch.zeros(1, requires_grad=True)]).step()
    serve(f"PyTorch {torch.__version__}", prepare, warm_up=True)
