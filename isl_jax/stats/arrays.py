"""Lets one piece of code decode float64 samples on the host, or traced ones inside `jit`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy

#: A NumPy or a JAX array. What is returned is of the same kind.
Values = Any
#: Draws standard normals of a shape.
Normals = Callable[[tuple[int, ...]], Values]


def namespace(values: Values) -> Any:
    """NumPy or its JAX counterpart."""
    return jnp if isinstance(values, jax.Array) else np


def log_ndtr(values: Values) -> Values:
    """The logarithm of the standard normal CDF."""
    return (jax.scipy if isinstance(values, jax.Array) else scipy).special.log_ndtr(values)


def add_beyond(values: Values, excess: Values, extra: Callable[[Values], Values]) -> Values:
    """Adds `extra(excess)` where `excess` is positive. NumPy computes it there alone, in place."""
    if isinstance(values, jax.Array):
        return values + jnp.where(excess > 0, extra(jnp.maximum(excess, 0)), 0)
    values[excess > 0] += extra(excess[excess > 0])
    return values
