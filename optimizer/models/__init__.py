"""Models of the cost. Only `mlp` loads torch."""
