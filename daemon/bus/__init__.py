"""The JSON protocol over ZeroMQ: its messages, who may connect, and the client."""
