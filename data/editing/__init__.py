"""What the page of serve.py does to a corpus: recording takes, and reviewing clips."""
