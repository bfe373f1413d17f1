"""Speaking with an acoustic model and a vocoder."""
