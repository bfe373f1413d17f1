"""Reads plain text, Markdown, HTML, EPUB and SSML into prose and pauses."""
