"""The default strategy. See docs/auto.md."""
