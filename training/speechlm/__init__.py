"""What train_speechlm.py needs."""
