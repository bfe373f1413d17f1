"""VITS as its authors' code and transformers store it."""
