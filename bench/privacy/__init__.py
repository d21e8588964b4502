"""The measurements behind docs/privacy.md. Each part prints a table, and fails if a claim does not hold."""
