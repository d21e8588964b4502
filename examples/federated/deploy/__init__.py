"""Sets up the example's federation: as processes on this machine, or for compose.yaml."""
