"""Audits a DP job from one run, after Steinke, Nasr and Jagielski (2023).

A coin decides for each canary whether it is in the dataset. The auditor reads the trained weights and guesses
the coins that it is surest of. Under (ε, δ)-DP only so many guesses can be right, so their count bounds ε from
below.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sealnet import Client, Dataset

from bench.evidence import Evidence
from bench.measure import Json

SIDE = 128
CANARIES = SIDE * SIDE  # one for each weight
GUESS_COUNTS = (1000, 4000, 15000)  # half "in" and half "out". Few suit much noise, and many suit little
STEPS, BATCH = 100, CANARIES // 10
CLIP = 1e-3  # far below a canary's gradient, so that a job which did not clip would be caught too
DELTA = 1e-5
RISK = 0.05 / len(GUESS_COUNTS)  # for each count, so that the best of them holds with 95% confidence
BROKEN_CLAIM = 3.0  # which the runs with too little noise are held to

NETWORK = {"input": [SIDE], "batch": 256, "optimizer": {"lr": 1, "momentum": 0, "decay": 0}}
LAYERS: list[Json] = [{"type": "dense", "outputs": SIDE, "bias": False}, {"type": "cost", "loss": "sse"}]

Coins = NDArray[np.bool_]


def chance_under_dp(epsilon: float, delta: float, canaries: int, guesses: int, right: int) -> float:
    """An upper bound on the chance of at least `right` right guesses: the paper's Corollary 5.4."""
    log_hit, log_miss = -math.log1p(math.exp(-epsilon)), -math.log1p(math.exp(epsilon))
    counts = np.arange(guesses + 1)
    log_ways = np.concatenate([[0], np.cumsum(np.log(counts[:0:-1] / counts[1:]))])
    binomial = np.exp(log_ways + counts * log_hit + (guesses - counts) * log_miss)
    just_below = np.cumsum(binomial[:right][::-1]) / np.arange(1, right + 1)
    return float(binomial[right:].sum() + 2 * canaries * delta * just_below.max(initial=0))


def least_epsilon(guesses: int, right: int) -> float:
    """The largest ε that so many right guesses rule out."""
    ruled_out, possible = 0.0, 64.0
    while possible - ruled_out > 1e-4:
        middle = (ruled_out + possible) / 2
        if chance_under_dp(middle, DELTA, CANARIES, guesses, right) < RISK:
            ruled_out = middle
        else:
            possible = middle
    return ruled_out


def upload_canaries(dataset: Dataset, is_in: Coins) -> None:
    """Canary k has a one-hot input and truth, whose gradient is all on weight k and so meets no other's.

    One that is out leaves a row of zeros, which has no gradient. So the row count tells nothing.
    """
    one_hot = 255 * np.eye(SIDE, dtype=np.uint8)
    outputs, inputs = np.divmod(np.arange(CANARIES), SIDE)
    dataset.append(one_hot[inputs] * is_in[:, None], truth=one_hot[outputs] * is_in[:, None])


@dataclass(frozen=True)
class Finding:
    noise: float
    guesses: int
    right: int
    least_epsilon: float

    def cells(self) -> list[str]:
        return [f"{self.noise:.2f}", f"{self.right:,} of {self.guesses:,}", f"{self.least_epsilon:.2f}"]


def guess(ranked: Coins, guesses: int, noise: float) -> Finding:
    """`ranked` has the coins in the order of their weights, which a canary that is in raises."""
    right = int((~ranked[: guesses // 2]).sum() + ranked[-guesses // 2 :].sum())
    return Finding(noise, guesses, right, least_epsilon(guesses, right))


def audit(client: Client, *, epsilon: float | None = None, noise: float | None = None) -> Finding:
    """Given `epsilon`, the dataset has just that budget, and the daemon chooses the noise."""
    is_in = np.random.default_rng().random(CANARIES) < 0.5
    dataset = client.create_dataset(epsilon=epsilon, delta=None if epsilon is None else DELTA)
    upload_canaries(dataset, is_in)
    with client.create(NETWORK, LAYERS, policy="open") as session:
        session.set_weights({"0.weight": np.zeros((SIDE, SIDE), np.float32)})
        job = session.start_job(dataset, steps=STEPS, batch=BATCH, clip=CLIP, epsilon=epsilon, noise=noise)
        used_noise = job.wait().noise or 0.0
        ranked = is_in[np.argsort(session.get_weights()["0.weight"].ravel())]
    dataset.delete()
    findings = (guess(ranked, guesses, used_noise) for guesses in GUESS_COUNTS)
    return max(findings, key=lambda finding: finding.least_epsilon)


def judge(client: Client, claims: list[float], broken: dict[str, float]) -> Evidence:
    """`broken` names shares of the noise that BROKEN_CLAIM needs."""
    evidence = Evidence(["Job", "Claimed ε", "Noise", "Right guesses", "ε is at least"])
    honest = {claim: audit(client, epsilon=claim) for claim in claims}
    for claim, found in honest.items():
        evidence.rows.append(["As the daemon runs it", f"{claim:g}", *found.cells()])
        evidence.require(found.least_epsilon <= claim, f"a job that claims ε = {claim:g} leaks more")
        evidence.require(found.least_epsilon > claim / 10, f"the audit has no power at ε = {claim:g}")
    for name, share in broken.items():
        found = audit(client, noise=share * honest[BROKEN_CLAIM].noise)
        evidence.rows.append([name, f"{BROKEN_CLAIM:g}", *found.cells()])
        evidence.require(found.least_epsilon > BROKEN_CLAIM, f"the audit missed a job {name.lower()}")
    return evidence


def run(client: Client) -> Evidence:
    return judge(client, [1, BROKEN_CLAIM, 8], {"With a quarter of the noise": 0.25, "With no noise": 0})


def run_short(client: Client) -> Evidence:
    return judge(client, [BROKEN_CLAIM], {"With no noise": 0})
