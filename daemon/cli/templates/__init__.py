"""The files that `shotloop init` writes."""
