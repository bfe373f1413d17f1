"""Style-Bert-VITS2's voices and checkpoints."""
