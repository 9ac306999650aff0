"""Simulated instruments. They share no code with the drivers, so they can catch their mistakes."""
