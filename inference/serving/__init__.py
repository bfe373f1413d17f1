"""The HTTP server of serve.py, with its page. Only this package needs FastAPI."""
