"""Strategies make proposals. Each module is named after its strategy and loaded on first use."""
