"""Settings for the tests and the doctests."""

import os

import jax
from hypothesis import settings

# NNX does not import on every JAX.
collect_ignore = ["isl_jax/nn/nnx_adapter.py"]
# These are scripts that tests start.
collect_ignore += ["tests/training/on_devices"]
os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    if hasattr(config, "cache"):
        jax.config.update("jax_compilation_cache_dir", str(config.cache.mkdir("jax")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
