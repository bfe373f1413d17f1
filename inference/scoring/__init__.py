"""How well a model speaks, measured against recordings of the same sentences."""
