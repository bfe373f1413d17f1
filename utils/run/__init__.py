"""The bookkeeping of a run."""
