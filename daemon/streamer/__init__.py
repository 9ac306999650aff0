"""The process that follows the journal into the HDF5 log."""
