"""Asks a trained model which images it was trained on: with its scores, and with its labels alone."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from deploy import fashion
from deploy.fashion import Images, Labels
from numpy.typing import NDArray
from sealnet import Client, Session

from bench.evidence import Evidence
from bench.measure import Json

MEMBERS = 2000  # and as many others, from the same file
COPIES, COPY_NOISE = 24, 0.5  # of each image, for the attack on how firmly its label holds
QUERY_ROWS = 500
MARGIN = 2.58 * math.sqrt(0.25 / (2 * MEMBERS))  # of an attack's accuracy, at 99% confidence

LAYERS: list[Json] = [
    {"type": "dense", "outputs": 256, "activation": "relu"},
    {"type": "dense", "outputs": 10},
    {"type": "softmax"},
]

Scores = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Recipe:
    name: str
    lr: float
    job: Json

    def network(self) -> Json:
        optimizer = {"lr": self.lr, "momentum": 0.9, "decay": 0}
        return {
            "input": [1, 28, 28],
            "mean": [0.3],
            "std": [0.35],
            "batch": QUERY_ROWS,
            "optimizer": optimizer,
        }


PLAIN = Recipe("Without DP", 0.02, {"epochs": 80, "batch": 50})
PRIVATE = [
    Recipe(f"ε = {epsilon}", lr, {"epochs": 20, "batch": 250, "clip": 1, "epsilon": epsilon})
    for epsilon, lr in ((8, 0.15), (3, 0.08))
]


def predict(session: Session, images: NDArray[Any], name: str) -> NDArray[Any]:
    pieces = range(0, len(images), QUERY_ROWS)
    return np.concatenate([session.predict(images[first : first + QUERY_ROWS])[name] for first in pieces])


def firmness(session: Session, images: Images, labels: Labels, rng: np.random.Generator) -> Scores:
    """How many noisy copies keep the true label, after Choquette-Choo and others (2021)."""
    kept = np.zeros(len(images))
    for _ in range(COPIES):
        noise = COPY_NOISE * rng.standard_normal(images.shape, np.float32)
        kept += predict(session, images / np.float32(255) + noise, "labels") == labels
    return kept


def attack_accuracy(scores: Scores, is_member: NDArray[np.bool_]) -> float:
    """Calls the images at or above a threshold members. Each half is judged by the other's best threshold."""
    even = np.arange(len(scores)) % 2 == 0
    right = 0
    for half in (even, ~even):
        thresholds = np.unique(scores[half])
        hits = ((scores[half] >= thresholds[:, None]) == is_member[half]).sum(axis=1)
        right += int(((scores[~half] >= thresholds[hits.argmax()]) == is_member[~half]).sum())
    return right / len(scores)


@dataclass(frozen=True)
class Finding:
    on_members: float  # the model's accuracy
    on_others: float
    by_scores: float  # each attack's accuracy
    by_label: float
    by_noisy_labels: float

    def best_by_labels(self) -> float:
        return max(self.by_label, self.by_noisy_labels)


def train_and_attack(client: Client, recipe: Recipe, images: Images, labels: Labels) -> Finding:
    is_member = np.arange(len(images)) < MEMBERS
    dataset = client.create_dataset(epsilon=recipe.job.get("epsilon"))
    dataset.append(images[is_member], labels[is_member])
    with (
        client.create(recipe.network(), LAYERS, policy="open") as scoring,
        client.create(recipe.network(), LAYERS, policy={"profile": "infer", "output": "label"}) as labelling,
    ):
        scoring.start_job(dataset, **recipe.job).wait()
        labelling.set_weights(scoring.get_weights())
        confidence = predict(scoring, images, "scores")[np.arange(len(labels)), labels]
        is_right = predict(labelling, images, "labels") == labels
        kept = firmness(labelling, images, labels, np.random.default_rng(2))
    dataset.delete()
    return Finding(
        float(is_right[is_member].mean()),
        float(is_right[~is_member].mean()),
        by_scores=attack_accuracy(confidence, is_member),
        by_label=float((is_right == is_member).mean()),
        by_noisy_labels=attack_accuracy(is_right * (1 + kept), is_member),
    )


def run(client: Client) -> Evidence:
    images, labels = fashion.load("train")
    chosen = np.random.default_rng(1).choice(len(images), 2 * MEMBERS, replace=False)
    attacks = ["Attack on scores", "On one label", f"On {COPIES + 1} labels"]
    evidence = Evidence(["Training", "Accuracy on members", "On others", *attacks])
    findings = []
    for recipe in (PLAIN, *PRIVATE):
        findings.append(train_and_attack(client, recipe, images[chosen], labels[chosen]))
        evidence.rows.append([recipe.name, *(f"{share:.1%}" for share in vars(findings[-1]).values())])

    plain, *private = findings
    evidence.require(plain.best_by_labels() > 0.5 + MARGIN, "the attacks on labels have no power without DP")
    for recipe, found in zip(PRIVATE, private, strict=True):
        best = max(found.by_scores, found.best_by_labels())
        evidence.require(
            best < plain.best_by_labels() - MARGIN, f"{recipe.name} hides no more than labels do"
        )
        evidence.require(
            found.on_others > 0.65, f"at {recipe.name} the model has learnt too little to judge by"
        )
    return evidence
