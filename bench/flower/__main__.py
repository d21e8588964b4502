"""Runs the parts named, or all of them, each on a local federation of its own."""

from bench.evidence import run_parts
from bench.flower import accuracy, round_time

if __name__ == "__main__":
    run_parts("bench.flower", {"accuracy": accuracy.run, "time": round_time.run})
