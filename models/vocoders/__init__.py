"""Waveform generators, their discriminators and the adversarial losses."""
