"""A model as a repository of the Hugging Face hub, with its card, scores and samples."""
