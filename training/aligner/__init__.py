"""What train_aligner.py needs."""
