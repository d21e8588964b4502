"""The evidence of docs/federation.md that needs Flower."""
