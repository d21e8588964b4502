"""Builds the network on the aggregator's daemon, and has the sites train it.

FEDERATION_SERVER, in the SuperLink's environment, names a folder with daemon.json and policy.json. None of
that is in the run's config, which Flower sends to every site.
"""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp
from sealnet import Client, Session
from sealnet.flower import SealedFedAvg


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


SPEC = read_json(Path(__file__).with_name("network.json"))


def accuracy(session: Session, images: Any, labels: Any) -> float:
    batch = SPEC["network"]["batch"]
    pieces = (slice(first, first + batch) for first in range(0, len(labels), batch))
    return float(sum(session.evaluate(images[at], labels[at])["correct"] for at in pieces) / len(labels))


def main(grid: Grid, context: Context) -> None:
    folder, config = Path(os.environ["FEDERATION_SERVER"]), context.run_config
    with Client(**read_json(folder / "daemon.json")) as client, np.load(folder / "test.npz") as test:
        if config["session"]:
            session = client.attach(str(config["session"]))
        else:
            session = client.create(**SPEC, policy=read_json(folder / "policy.json"))
        print(f"""To resume this run: --run-config 'session="{session.id}"'""")

        def save_and_score(_round: int, _model: ArrayRecord) -> MetricRecord:
            session.save_model(folder / "model.age")
            return MetricRecord({"accuracy": accuracy(session, test["images"], test["labels"])})

        SealedFedAvg(session).start(
            grid,
            num_rounds=int(config["rounds"]),
            timeout=float(config["timeout"]),
            train_config=ConfigRecord({"epochs": config["epochs"]}),
            evaluate_fn=save_and_score,
        )
        print(f"The sealed model is {folder / 'model.age'}")


server_app = ServerApp()
server_app.main()(main)
