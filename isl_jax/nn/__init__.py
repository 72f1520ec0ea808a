"""Bundled Linen networks, and one interface over Linen, NNX and plain functions."""
