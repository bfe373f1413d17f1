"""Scores as a table, as JSON, and as a page on which the readings can be heard."""
