"""Replays a log: against a simulator, or against a twin learned from the log itself."""
