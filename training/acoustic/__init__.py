"""What train_acoustic.py needs."""
