"""Finds a script's sentences in a recording of someone who reads it, and cuts them into clips."""
