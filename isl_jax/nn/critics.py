"""A critic for vectors."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array


class Critic(nn.Module):
    """A leaky-ReLU perceptron on rows, and on their contexts if there are any.

    Attributes:
        features: The number of outputs: 1, or more for "mmd".
        hidden: The hidden layers' sizes.
    """

    features: int = 1
    hidden: tuple[int, ...] = (128, 128)

    @nn.compact
    def __call__(self, rows: Array, *context: Array) -> Array:
        layer = jnp.concatenate([x.reshape(len(rows), -1) for x in (rows, *context)], axis=1)
        for size in self.hidden:
            # Random biases spread the kinks out; with zeros they all start at the origin.
            layer = nn.leaky_relu(nn.Dense(size, bias_init=nn.initializers.normal(0.5))(layer), 0.2)
        return nn.Dense(self.features)(layer)
