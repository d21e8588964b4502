"""Finds or installs each peer, and starts it."""

import os
import shutil
import subprocess
import sys
from contextlib import AbstractContextManager

from bench.measure import OUTPUT, ROOT, Job
from bench.peers.process import Peer, running_peer


def install_packages(purpose: str) -> None:
    subprocess.check_call([ROOT / "scripts" / "packages.sh", "install", purpose])


def torch_python() -> str:
    if given := os.environ.get("BENCH_PYTHON"):
        return given
    folder = OUTPUT / "torch"
    python, installed = str(folder / "bin" / "python"), folder / "installed"
    if installed.exists():
        return python
    print(f"Installing PyTorch into {folder}", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    if shutil.which("micromamba"):
        channel = ["--override-channels", "-c", "conda-forge"]
        subprocess.check_call(["micromamba", "create", "-qy", "-p", str(folder), *channel, "pytorch-cpu"])
    else:
        install_packages("bench-venv")
        subprocess.check_call([sys.executable, "-m", "venv", folder])
        subprocess.check_call([python, "-m", "pip", "install", "-q", "torch", "numpy"])
    installed.touch()
    return python


def running_pytorch() -> AbstractContextManager[Peer]:
    return running_peer(torch_python(), "pytorch")


def pytorch_layouts(job: Job) -> list[str]:
    return ["contiguous_format", "channels_last"] if len(job.input_shape()) == 4 else ["contiguous_format"]


def python_with(*packages: str) -> str:
    """An environment on top of PyTorch's, so that one which the user gave is left as it is."""
    folder = OUTPUT / packages[0]
    python, installed = str(folder / "bin" / "python"), folder / "installed"
    if not installed.exists():
        print(f"Installing {' and '.join(packages)} into {folder}", flush=True)
        subprocess.check_call([torch_python(), "-m", "venv", "--clear", "--system-site-packages", folder])
        subprocess.check_call([python, "-m", "pip", "install", "-q", *packages])
        installed.touch()
    return python


def opacus_python() -> str:
    return python_with("opacus", "dp-accounting")


def running_onnx_runtime() -> AbstractContextManager[Peer]:
    return running_peer(python_with("onnxruntime", "onnx"), "onnx_runtime")


def running_flower() -> AbstractContextManager[Peer]:
    return running_peer(python_with("flwr"), "flower")


def running_opacus() -> AbstractContextManager[Peer]:
    return running_peer(opacus_python(), "opacus")


def opacus_variants(job: Job) -> list[str]:
    return [
        f"{mode} {layout}"
        for mode in ("hooks", "ew", "functorch", "ghost")
        for layout in pytorch_layouts(job)
    ]


def running_darknet() -> AbstractContextManager[Peer]:
    install_packages("bench-darknet")
    return running_peer(sys.executable, "darknet")
