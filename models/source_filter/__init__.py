"""A waveform as filtered glottal pulses plus filtered noise, for the quick voice and a vocoder."""
