"""What is kept of a run: the journal while it goes on, and the HDF5 log for good."""
