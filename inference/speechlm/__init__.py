"""A speech language model's codecs, runs, folders and voice."""
