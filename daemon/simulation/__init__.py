"""Experiments on simulated instruments, for `demo`, `simulate` and `run --simulate`."""
