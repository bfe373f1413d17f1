"""Speaking with a speech language model: its codecs, its transformer and its voice."""
