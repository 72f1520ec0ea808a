"""Generators for vectors."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from isl_jax.storage.codec import storable, storable_functions

_ACTIVATIONS = ("relu", "leaky_relu", "gelu", "silu", "elu", "selu", "softplus", "sigmoid", "tanh")
storable_functions(**{name: getattr(nn, name) for name in _ACTIVATIONS})


def zero_dense(features: int, name: str | None = None) -> nn.Dense:
    """A layer that starts at zero, so that what it is added to starts unchanged."""
    return nn.Dense(features, kernel_init=nn.initializers.zeros, name=name)


@storable
class MLP(nn.Module):
    """A multilayer perceptron. With ReLU it is piecewise linear, as Pareto-ISL needs.

    Attributes:
        features: The number of outputs.
        hidden: The hidden layers' sizes.
        activation: Follows each hidden layer.
        residual: Whether to add the first `features` inputs to the output and start the last layer
            at zero. The generator then starts as its noise, and keeps the noise's tails.
    """

    features: int = 1
    hidden: tuple[int, ...] = (64, 64, 64)
    activation: Callable[[Array], Array] = nn.relu
    residual: bool = False

    def __post_init__(self) -> None:
        # A module must be hashable to be compiled once.
        object.__setattr__(self, "hidden", tuple(self.hidden))
        super().__post_init__()

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        layer = inputs
        for size in self.hidden:
            # Random biases spread the kinks out; with zeros they all start at the origin.
            layer = self.activation(nn.Dense(size, bias_init=nn.initializers.normal(0.5))(layer))
        if not self.residual:
            return nn.Dense(self.features)(layer)
        if inputs.shape[-1] < self.features:
            raise ValueError(
                f"A residual MLP needs at least {self.features} noise dimensions, one for each "
                f"output, but the noise has shape {inputs.shape}."
            )
        return inputs[..., : self.features] + zero_dense(self.features)(layer)


@storable
class ConditionalMLP(nn.Module):
    """Maps `(noise, context)` to a location plus a scale times a shape, each set by the context.

    It starts as `offset + context @ slopes + noise @ mixing`. Those three are fixed variables in
    the collection "linear", which `fit` sets by ridge regression.

    Attributes:
        features: The number of outputs. The noise needs at least as many dimensions.
        hidden: The sizes of the layers that embed the context.
        shape_hidden: The sizes of the layers that bend the noise.
    """

    features: int = 1
    hidden: tuple[int, ...] = (64, 64)
    shape_hidden: tuple[int, ...] = (32, 32)

    @nn.compact
    def __call__(self, noise: Array, context: Array) -> Array:
        context = context.reshape(context.shape[0], -1)
        offset = self.variable("linear", "offset", jnp.zeros, self.features).value
        slopes = self.variable("linear", "slopes", jnp.zeros, (context.shape[1], len(offset))).value
        mixing = self.variable("linear", "mixing", jnp.eye, self.features).value
        embedding = nn.gelu(MLP(self.hidden[-1], self.hidden[:-1], nn.gelu)(context))
        shift, log_scale = jnp.split(zero_dense(2 * self.features)(embedding), 2, axis=1)
        layer = noise
        for size in self.shape_hidden:
            bias = nn.Dense(size, bias_init=nn.initializers.normal(0.5))(embedding)
            layer = nn.relu(nn.Dense(size, use_bias=False)(layer) + bias)
        shape = noise[:, : self.features] + zero_dense(self.features)(layer)
        return offset + context @ slopes + (shift + jnp.exp(log_scale) * shape) @ mixing
