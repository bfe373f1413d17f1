"""The HTTP server of serve.py. Only this package needs FastAPI."""
