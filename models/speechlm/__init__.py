"""A transformers language model that speaks, and the codec that we fit to a corpus."""
