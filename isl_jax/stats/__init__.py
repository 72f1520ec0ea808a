"""Noise laws, tail estimates, column maps, metrics and toy targets."""
