"""Configs, errors, files and stored formats. `run` holds the bookkeeping of a training run."""
