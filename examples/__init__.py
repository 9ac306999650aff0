"""Experiment files, shipped so that `shotloop demo` runs the very ones a user copies."""
