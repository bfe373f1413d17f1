"""The rules for English, with a module for each kind of writing."""
