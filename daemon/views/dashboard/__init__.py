"""The live page: a bus client, a web server, and a worker for the analysis."""
