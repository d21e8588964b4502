"""A workload in ONNX Runtime, exported from the PyTorch peer and quantised statically, with a scale for each channel."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch  # first, as it may need a newer libstdc++ than the system's

# isort: split
import onnxruntime
from onnxruntime import quantization

from bench.measure import Job, Step
from bench.peers.process import serve
from bench.peers.pytorch import Builder, run

Feed = dict[str, Any]


class Network(torch.nn.Module):
    def __init__(self, job: Job) -> None:
        super().__init__()
        builder = Builder()
        with torch.no_grad():
            self.stages = builder.stages(job.spec()["layers"], torch.rand(1, *job.input_shape()[1:]))
        self.parts = builder.modules

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return run(self.stages, rows).argmax(dim=1)


class OneBatch(quantization.CalibrationDataReader):
    def __init__(self, feed: Feed) -> None:
        self._feeds: Iterator[Feed] = iter([feed])

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def prepare(job: Job, activations: str) -> Step:
    rows = torch.rand(job.input_shape())
    feed = {"input": rows.numpy()}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    with tempfile.TemporaryDirectory() as folder:
        exact, quantized = Path(folder, "f32.onnx"), Path(folder, "int8.onnx")
        torch.onnx.export(Network(job).eval(), (rows,), str(exact), input_names=["input"], dynamo=False)
        quantization.quantize_static(
            exact,
            quantized,
            OneBatch(feed),
            per_channel=True,
            activation_type=quantization.QuantType[activations],
        )
        session = onnxruntime.InferenceSession(quantized, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feed)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    serve(f"ONNX Runtime {onnxruntime.__version__}", prepare, warm_up=True)
