"""What is wrong with a clip or with a whole corpus, and what to do about it."""
