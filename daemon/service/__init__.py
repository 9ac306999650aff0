"""The daemon's I/O: its main loop, its children, its data folder and its service manager."""
