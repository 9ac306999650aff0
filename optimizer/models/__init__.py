"""Models of the cost. Only `nets` loads torch."""
