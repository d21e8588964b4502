"""Takes a pretrained ResNet-18 behind the seal, fine-tunes it on Fashion-MNIST, and takes it out again.

It needs ./client/python[torch], huggingface_hub, the `sealnet` command and a daemon: see docs/python.md.
"""

import argparse
import gzip
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

import sealnet
import sealnet.torch

PRETRAINED = "timm/resnet18.a1_in1k"
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
BATCH, CLASSES = 32, 10
Rows = tuple[Tensor, Tensor]


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend(
                [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
            )

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x))


class ResNet18(nn.Module):
    """Its tensors have the names that timm and torchvision use."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, 512), Block(512, 512))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.bn1(self.conv1(x)).relu())
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        logits: Tensor = self.fc(x.mean((2, 3)))
        return logits


def read_fashion(folder: Path, part: str, count: int) -> Rows:
    def read(name: str, header: int, row_bytes: int) -> Tensor:
        with gzip.open(folder / f"{part}-{name}-ubyte.gz") as file:
            return torch.tensor(np.frombuffer(file.read(header + count * row_bytes), np.uint8, offset=header))

    return read("images-idx3", 16, 28 * 28).view(-1, 1, 28, 28), read("labels-idx1", 8, 1)


def enlarge(images: Tensor, side: int) -> Tensor:
    large: Tensor = nn.functional.interpolate(images / 255, side, mode="bilinear")
    return large.expand(-1, 3, -1, -1)


def run_locally(module: nn.Module, images: Tensor) -> Tensor:
    with torch.no_grad():
        logits: Tensor = module(
            (images - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]
        )
    return logits


def check_import(client: sealnet.Client, module: nn.Module, images: Tensor) -> None:
    model = sealnet.torch.convert(module, images.shape[1:], mean=MEAN, std=STD, batch=len(images))
    with client.load(model, policy="open") as session:
        error = np.abs(session.predict(images)["scores"] - run_locally(module, images).numpy()).max()
    print(f"Imported: the logits are within {error:.1e} of PyTorch's")
    if not error < 1e-3:
        sys.exit("That is too far.")


def seal(module: nn.Module, side: int, steps: int, recipient: str, folder: Path) -> int:
    """The owner's part. Gives the index of the head, which the policy lets a caller replace."""
    model = sealnet.torch.convert(
        module,
        (3, side, side),
        loss="cross_entropy",
        mean=MEAN,
        std=STD,
        batch=BATCH,
        optimizer={"type": "adamw", "lr": 0.001},
        schedule={"type": "cosine", "steps": steps},
    )
    head = len(model.layers) - 2
    model.save(folder / "plain.safetensors")
    policy = f'{{"profile": "private", "replace_from": {head}}}'
    command(folder, "keygen", "--out", "owner.key")
    source = ("--model", "plain.safetensors", "--owner", "owner.key")
    command(folder, "seal", *source, "--to", recipient, "--policy", policy, "--out", "pretrained.age")
    return head


def command(folder: Path, *arguments: str) -> None:
    subprocess.run(["sealnet", *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def fine_tune(session: sealnet.Session, head: int, rows: Rows, side: int) -> None:
    """The caller's part, who sees labels and a rough loss, and never a weight."""
    session.replace_layers(head, [{"type": "dense", "outputs": CLASSES}, {"type": "softmax"}])
    for step, (images, labels) in enumerate(zip(rows[0].split(BATCH), rows[1].split(BATCH))):
        loss = session.step(enlarge(images, side), labels, expect_step=step)["loss"]
        if step % 20 == 0:
            print(f"step {step + 1}: loss {loss}", flush=True)


def classify(classifier: Callable[[Tensor], Tensor], images: Tensor, side: int) -> Tensor:
    return torch.cat([classifier(enlarge(batch, side)) for batch in images.split(BATCH)])


def recover(module: ResNet18, folder: Path) -> None:
    """The owner again, with no daemon."""
    command(folder, "unseal", "tuned.age", "--owner", "owner.key", "--out", "tuned.safetensors")
    module.fc = nn.Linear(512, CLASSES)
    sealnet.torch.load_into(module, folder / "tuned.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="fewer steps on smaller pictures")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    arguments = parser.parse_args()
    side, steps, tested = (64, 40, 320) if arguments.short else (96, 600, 10000)
    train = read_fashion(arguments.data, "train", steps * BATCH)
    images, labels = read_fashion(arguments.data, "t10k", tested)

    module = ResNet18().eval()
    module.load_state_dict(load_file(hf_hub_download(PRETRAINED, "model.safetensors")))
    with sealnet.Client() as client, tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        check_import(client, module, enlarge(images[:4], 224))
        head = seal(module, side, steps, client.info()["recipient"], folder)
        with client.load(folder / "pretrained.age") as session:
            fine_tune(session, head, train, side)
            sealed = classify(lambda batch: torch.tensor(session.predict(batch)["labels"]), images, side)
            session.save_model(folder / "tuned.age")
        recover(module, folder)

    local = classify(lambda batch: run_locally(module, batch).argmax(1), images, side)
    accuracy, agreement = (sealed == labels).float().mean(), (sealed == local).float().mean()
    print(f"Fine-tuned: {accuracy:.1%} of {tested} test pictures are right")
    print(f"Recovered: PyTorch agrees with the sealed model on {agreement:.1%}")
    if accuracy < 0.6 or agreement < 0.99:
        sys.exit("That is too few.")


if __name__ == "__main__":
    main()
