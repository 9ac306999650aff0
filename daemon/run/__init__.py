"""The state machine. It does no I/O: it hears what happened, and leaves actions in an `Outbox`."""
