"""One calling convention over Linen modules, NNX modules and plain apply functions."""

import dataclasses
import inspect
import sys
from collections.abc import Callable
from typing import Any, Protocol

import flax.linen as nn
import jax
from jax import Array

# Keyword arguments that switch a module's mode, and the value that means "training".
_MODE_FLAGS = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


class Network(Protocol):
    """A hashable, stateless network. Buffers are state without gradients, such as BatchNorm's."""

    def __call__(
        self, params: Any, buffers: Any, key: Array, *inputs: Any, train: bool
    ) -> tuple[Any, Any]:
        """Returns the output and the new buffers."""


def mode_arguments(function: Callable[..., Any], train: bool) -> dict[str, Any]:
    """Returns the keywords that put a module's call in training or evaluation mode."""
    accepted = inspect.signature(function).parameters
    return {name: train == on for name, on in _MODE_FLAGS.items() if name in accepted}


@dataclasses.dataclass(frozen=True)
class LinenNetwork:
    """A Flax Linen module."""

    module: nn.Module

    def __call__(
        self, params: Any, buffers: Any, key: Array, *inputs: Any, train: bool
    ) -> tuple[Any, Any]:
        output, updated = self.module.apply(
            {"params": params, **buffers},
            *inputs,
            # Linen derives any other stream that a module asks for from "params".
            rngs={"params": key},
            mutable=list(buffers) if train else [],
            **mode_arguments(self.module.__call__, train),
        )
        return output, {**buffers, **updated}


@dataclasses.dataclass(frozen=True)
class FunctionNetwork:
    """A plain `apply(params, *inputs)`."""

    apply: Callable[..., Any]

    def __call__(
        self, params: Any, buffers: Any, key: Array, *inputs: Any, train: bool
    ) -> tuple[Any, Any]:
        return self.apply(params, *inputs, **mode_arguments(self.apply, train)), buffers


@jax.jit(static_argnums=0)
def _linen_variables(module: nn.Module, key: Array, *inputs: Any) -> dict[str, Any]:
    return dict(module.init(key, *inputs, **mode_arguments(module.__call__, False)))


def as_network(key: Array, module: Any, params: Any, *inputs: Any) -> tuple[Network, Any, Any]:
    """Returns a module as a network, with its parameters and buffers.

    Args:
        key: Initialises a Linen module.
        module: A Linen module, an NNX module, or a function `apply(params, *inputs)`.
        params: Starting parameters. A function needs them; a module has or makes its own. For a
            Linen module they may be a dictionary of collections.
        *inputs: Example inputs.
    """
    if isinstance(module, nn.Module):
        variables = _linen_variables(module, key, *inputs)
        if params is not None:
            given = params if "params" in params else {"params": params}
            variables |= {name: collection for name, collection in given.items() if collection}
        return LinenNetwork(module), variables.pop("params", {}), variables
    # NNX does not import on every JAX, and a user who holds such a module has imported it.
    nnx = sys.modules.get("flax.nnx")
    if nnx and isinstance(module, nnx.Module):
        from isl_jax.nn.nnx_adapter import split_nnx

        network, own_params, buffers = split_nnx(module)
        return network, own_params if params is None else params, buffers
    if not callable(module) or params is None:
        raise TypeError(
            "A network must be a Linen module, an NNX module, or a function apply(params, noise) "
            f"together with params=...; got {module!r}."
        )
    return FunctionNetwork(module), params, {}
