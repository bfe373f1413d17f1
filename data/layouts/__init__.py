"""Readers for the ways in which people keep recordings and transcripts. `detect` chooses one."""
