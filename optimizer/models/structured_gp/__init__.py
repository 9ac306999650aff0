"""The model of `auto`: a Gaussian process that expects an optimum. See docs/auto.md."""
