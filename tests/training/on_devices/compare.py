import jax
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

# With this optimiser a step's change is minus the gradient.
DESCENT = optax.sgd(1.0)


def error(got, expected):
    got, expected = (ravel_pytree(jax.device_get(tree))[0] for tree in (got, expected))
    return float(np.linalg.norm(got - expected) / np.linalg.norm(expected))


def step_error(state, got, expected):
    """The larger relative error of two steps' losses and gradients."""
    before = jax.device_get(state.params)
    changes = [
        jax.tree.map(np.subtract, jax.device_get(after.params), before)
        for after, _ in (got, expected)
    ]
    return max(error(*changes), error(got[1].loss, expected[1].loss))
