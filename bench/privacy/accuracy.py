"""Trains Tramèr and Boneh's end-to-end CNN on Fashion-MNIST by DP jobs, and scores it on the test images."""

from dataclasses import dataclass
from statistics import mean

from deploy import fashion
from deploy.fashion import Images, Labels
from sealnet import Client, Dataset

from bench.evidence import Evidence
from bench.measure import Job

BATCH, CLIP, MOMENTUM, DELTA = 2048, 0.1, 0.9, 1e-5


@dataclass(frozen=True)
class Recipe:
    epsilon: float
    lr: float
    epochs: int
    runs: int
    at_least: float = 0


RECIPES = [Recipe(1, 2, 20, runs=1), Recipe(3, 4, 40, runs=3, at_least=0.86), Recipe(8, 6, 40, runs=1)]


def train_and_score(
    client: Client, dataset: Dataset, recipe: Recipe, images: Images, labels: Labels
) -> tuple[float, float]:
    """The accuracy, and the noise that the daemon chose."""
    spec = Job("dpcnn").spec()
    network = spec["network"] | {"optimizer": {"lr": recipe.lr, "momentum": MOMENTUM}}
    with client.create(network, spec["layers"]) as session:
        job = session.start_job(dataset, epochs=recipe.epochs, batch=BATCH, clip=CLIP, epsilon=recipe.epsilon)
        noise = job.wait().noise or 0
        pieces = (slice(first, first + network["batch"]) for first in range(0, len(labels), network["batch"]))
        correct = sum(session.evaluate(images[piece], labels[piece])["correct"] for piece in pieces)
    return correct / len(labels), noise


def run(client: Client) -> Evidence:
    training, test = fashion.load("train"), fashion.load("t10k")
    evidence = Evidence(["ε", "Epochs", "lr", "Noise", "Test accuracy", "Each run"])
    for recipe in RECIPES:
        scores = []
        for _ in range(recipe.runs):
            dataset = client.create_dataset(epsilon=recipe.epsilon, delta=DELTA)  # which one run spends
            dataset.append(*training)
            score, noise = train_and_score(client, dataset, recipe, *test)
            scores.append(score)
            dataset.delete()
        settings = [f"{figure:g}" for figure in (recipe.epsilon, recipe.epochs, recipe.lr)]
        each = ", ".join(f"{score:.2%}" for score in scores)
        evidence.rows.append([*settings, f"{noise:.3f}", f"{mean(scores):.2%}", each])
        evidence.require(
            mean(scores) >= recipe.at_least, f"ε = {recipe.epsilon} is under {recipe.at_least:.1%}"
        )
    return evidence
