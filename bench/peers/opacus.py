"""A DP-SGD step of a workload in Opacus. A variant is its way of finding each row's gradient, and a layout."""

import logging
import warnings

import opacus
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from bench.measure import CLASSES, Job, Step
from bench.peers.process import serve
from bench.peers.pytorch import Builder, Stage, sgd_for

OUT_OF_PLACE: dict[Stage, type[nn.Module]] = {torch.relu_: nn.ReLU, torch.tanh_: nn.Tanh}  # as its hooks need


def prepare(job: Job, variant: str) -> Step:
    torch.set_num_threads(job.threads)
    mode, layout = variant.split()
    spec, shape = job.spec(), job.input_shape()
    with torch.no_grad():
        stages = Builder().stages(spec["layers"], torch.rand(1, *shape[1:]))
    model = nn.Sequential(*(OUT_OF_PLACE[stage]() if stage in OUT_OF_PLACE else stage for stage in stages))
    model.to(memory_format=getattr(torch, layout))
    rows = torch.rand(shape).contiguous(memory_format=getattr(torch, layout))
    labels = torch.arange(shape[0]) % CLASSES
    criterion = nn.CrossEntropyLoss()
    dp = spec["network"]["optimizer"]["dp"]
    model, optimizer, *rest = opacus.PrivacyEngine().make_private(
        module=model,
        optimizer=sgd_for(model, spec),
        criterion=criterion,
        data_loader=DataLoader(TensorDataset(rows, labels), batch_size=shape[0]),
        noise_multiplier=dp["noise"],
        max_grad_norm=dp["clip"],
        poisson_sampling=False,
        grad_sample_mode=mode,
    )
    if mode == "ghost":
        criterion = rest[0]

    def step() -> None:
        criterion(model(rows), labels).backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)

    return step


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    serve(f"Opacus {opacus.__version__}", prepare, warm_up=True)
