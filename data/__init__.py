"""Corpus readers, audio, text front ends, the feature cache and batching."""
