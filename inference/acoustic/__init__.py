"""Preparing an acoustic model's run, and speaking with its result."""
