"""A text-to-mel model after FastSpeech 2, and the adapters that give it new speakers."""
