"""Benchmark scripts: `python -m benchmarks.NAME [--quick] [--seeds N]`."""
