"""Turns what a shot gave into its cost."""
