"""The built-in simulators, one to a module."""
