"""Layers shared by the model families.

Sequences are time-major, `(batch, time, channels)`: layer norms and pointwise convolutions then
need no transposes, and wide convolutions become matrix products. Masks are `(batch, time, 1)` and
true where data is valid.
"""
