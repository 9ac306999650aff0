"""What a log supports: estimates, and the tests that a claim must pass."""
