"""Model folders put to use: text to audio, and validation samples."""
