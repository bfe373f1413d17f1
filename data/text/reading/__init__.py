"""Writes out what a reader says for numbers, abbreviations, addresses and markup."""
