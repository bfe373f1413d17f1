"""Measures what a source-filter decoder is driven by: the pitch and the frames."""
