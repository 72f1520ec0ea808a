"""A critic for vectors."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

_HIGHEST_PLANAR_RATE = 30.0


class Critic(nn.Module):
    """A leaky-ReLU perceptron on rows, and on their contexts if there are any.

    Attributes:
        features: The number of outputs: 1, or more for "mmd".
        hidden: The hidden layers' sizes.
        waves: The number of fixed random sinusoids added to the inputs. In few dimensions they
            show the critic narrow modes, which ReLUs take long to resolve.
    """

    features: int = 1
    hidden: tuple[int, ...] = (128, 128)
    waves: int = 64

    @nn.compact
    def __call__(self, rows: Array, *context: Array) -> Array:
        layer = jnp.concatenate([x.reshape(len(rows), -1) for x in (rows, *context)], axis=1)
        dim, rng = layer.shape[1], np.random.default_rng(0)
        rates = _HIGHEST_PLANAR_RATE ** (np.linspace(0, 1, self.waves) * 2 / max(2, dim))
        angles = layer @ (rng.normal(size=(dim, self.waves)) * rates / dim**0.5)
        layer = jnp.concatenate([layer, jnp.sin(angles + np.arange(self.waves))], axis=1)
        for size in self.hidden:
            # Random biases spread the kinks out; with zeros they all start at the origin.
            layer = nn.leaky_relu(nn.Dense(size, bias_init=nn.initializers.normal(0.5))(layer), 0.2)
        return nn.Dense(self.features)(layer)
