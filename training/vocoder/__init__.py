"""What train_vocoder.py needs."""
