"""Speech and text as rows of tokens, and those rows packed into batches."""
