"""Measurements of speed and memory. docs/measurements.md holds their figures."""
