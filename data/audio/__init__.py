"""Decoding, converting, measuring and cutting recordings."""
