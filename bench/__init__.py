"""The benchmarks behind `make bench`, which docs/performance.md describes."""
