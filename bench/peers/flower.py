"""The weighted mean of Flower's FedAvg, over replies that are already in its memory."""

import json
import os

os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}

import flwr
import numpy as np
from flwr.app import ArrayRecord, MetricRecord, RecordDict
from flwr.serverapp.strategy.strategy_utils import aggregate_arrayrecords

from bench.measure import Job, Step
from bench.peers.process import serve

WEIGHT = "num-examples"


def prepare(job: Job, variant: str) -> Step:
    count, shapes = json.loads(variant)
    random = np.random.default_rng(0)
    replies = [
        RecordDict(
            {
                "arrays": ArrayRecord([random.random(shape, np.float32) for shape in shapes]),
                "metrics": MetricRecord({WEIGHT: job.input_shape()[0]}),
            }
        )
        for _ in range(count)
    ]
    return lambda: aggregate_arrayrecords(replies, WEIGHT)


if __name__ == "__main__":
    serve(f"Flower {flwr.__version__}", prepare, warm_up=True)
