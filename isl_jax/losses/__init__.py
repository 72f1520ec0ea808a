"""Losses as pure functions of arrays. Imports JAX and NumPy only."""
