"""Batch plans, loaders, and the batch type of each model family."""
