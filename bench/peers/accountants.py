"""Opacus's and Google's accountants. Reads questions as lines of JSON, and answers each with their figures."""

import json
import logging
import math
import sys
import warnings

from dp_accounting import GaussianDpEvent, PoissonSampledDpEvent
from dp_accounting.pld.privacy_loss_distribution import from_gaussian_mechanism
from dp_accounting.rdp import RdpAccountant
from dp_accounting.rdp.rdp_privacy_accountant import DEFAULT_RDP_ORDERS
from opacus.accountants import PRVAccountant, RDPAccountant

PLD_MOST_POINTS = 50_000  # of one step
PRV_ERROR = 0.02  # of ε
PRV_MOST_POINTS = 1 << 21


def google_rdp(noise: float, rate: float, steps: int, delta: float) -> float:
    event = PoissonSampledDpEvent(rate, GaussianDpEvent(noise))
    return float(RdpAccountant().compose(event, steps).get_epsilon(delta))


def google_pld(noise: float, rate: float, steps: int, delta: float, near: float) -> float | None:
    """Its default spacing is too coarse for many steps at a small ε. None where one that is fine enough would
    need too many points."""
    tail = math.log(1e-3 * delta / steps)
    largest_loss = math.log1p(rate * math.expm1((math.sqrt(-2 * tail) + 0.5 / noise) / noise))
    wanted = near * min(1e-3, 0.03 / math.sqrt(steps))
    spacing = max(wanted, largest_loss / PLD_MOST_POINTS)
    if spacing > 3 * wanted:
        return None
    step = from_gaussian_mechanism(
        noise, sampling_prob=rate, value_discretization_interval=spacing, log_mass_truncation_bound=tail
    )
    return float(step.self_compose(steps, 1e-3 * delta).get_epsilon_for_delta(delta))


def opacus_rdp(noise: float, rate: float, steps: int, delta: float) -> float:
    """Its default orders stop at 63, too soon for a small ε."""
    accountant = RDPAccountant()
    accountant.history = [(noise, rate, steps)]
    return float(accountant.get_epsilon(delta, alphas=list(DEFAULT_RDP_ORDERS)))


def opacus_prv(noise: float, rate: float, steps: int, delta: float, near: float) -> float | None:
    """Its estimate, without the margin that it adds. None where its grid would be too large, or it refuses."""
    accountant, margin = PRVAccountant(), PRV_ERROR * near
    accountant.history = [(noise, rate, steps)]
    spacing = margin / math.sqrt(steps * math.log(12e3 / delta) / 2)
    if 2 * (opacus_rdp(noise, rate, steps, delta / 4e3) + 3) / spacing > PRV_MOST_POINTS:
        return None
    try:
        return float(accountant.get_epsilon(delta, eps_error=margin)) - margin
    except (RuntimeError, ValueError):
        return None


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for line in sys.stdin:
        noise, rate, steps, delta, near = json.loads(line)
        run = (noise, rate, steps, delta)
        figures = {
            "epsilon": {"dp-accounting": google_pld(*run, near), "Opacus": opacus_prv(*run, near)},
            "epsilon_rdp": {"dp-accounting": google_rdp(*run), "Opacus": opacus_rdp(*run)},
        }
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
