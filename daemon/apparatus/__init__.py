"""The process that owns the instruments and runs the user's code."""
