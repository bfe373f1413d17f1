"""What a voice reads beside its symbols: tones, languages, BERT features and styles."""
