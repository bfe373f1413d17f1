"""What train_vits.py needs for the quick voice."""
