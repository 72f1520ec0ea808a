"""Forecasters: samples of a series' future, given its past."""
