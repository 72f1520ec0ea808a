"""Generators for vectors."""

from collections.abc import Callable

import flax.linen as nn
from jax import Array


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
        return inputs[..., : self.features] + nn.Dense(
            self.features, kernel_init=nn.initializers.zeros
        )(layer)
