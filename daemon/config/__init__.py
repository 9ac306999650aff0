"""The experiment file: `load` reads it into the models of `experiment`."""
