"""Sealed federated training on Flower, which carries only ciphertext and counts. docs/flower.md has more."""

from sealnet.flower._client_app import client_app
from sealnet.flower._site import Site
from sealnet.flower._strategy import RoundFailed, SealedFedAvg

__all__ = ["RoundFailed", "SealedFedAvg", "Site", "client_app"]
