"""Config, spectrograms, steps, checkpoints, logs and plots: what every script shares."""
