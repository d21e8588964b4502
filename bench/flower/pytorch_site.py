"""A site in PyTorch: one pass over its rows, on as many threads as a site's daemon has."""

import os
from pathlib import Path

import numpy as np
import torch
from app.server import SPEC
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from torch.nn import functional

from bench.flower.federation import SITES
from bench.peers.pytorch import Builder, Stage, run, sgd_for

NETWORK = SPEC["network"]


def build() -> tuple[list[Stage], torch.nn.ModuleList]:
    builder = Builder()
    with torch.no_grad():
        stages = builder.stages(SPEC["layers"], torch.zeros(1, *NETWORK["input"]))
    return stages, builder.modules


def train(message: Message, context: Context) -> Message:
    torch.set_num_threads(max(len(os.sched_getaffinity(0)) // SITES, 1))
    with np.load(Path(str(context.node_config["sealnet-site"]), "rows.npz")) as rows:
        images, labels = torch.from_numpy(rows["images"]), torch.from_numpy(rows["labels"]).long()
    stages, modules = build()
    modules.load_state_dict(message.content.array_records["arrays"].to_torch_state_dict())
    modules.to(memory_format=torch.channels_last)
    optimizer = sgd_for(modules, SPEC)
    for batch in torch.randperm(len(labels)).split(NETWORK["batch"]):
        scaled = (images[batch] / 255 - NETWORK["mean"][0]) / NETWORK["std"][0]
        functional.cross_entropy(run(stages, scaled), labels[batch]).backward()
        optimizer.step()
        optimizer.zero_grad()
    arrays, metrics = ArrayRecord(modules.state_dict()), MetricRecord({"num-examples": len(labels)})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


client_app = ClientApp()
client_app.train()(train)
