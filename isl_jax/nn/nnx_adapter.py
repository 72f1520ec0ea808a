"""Flax NNX modules as networks. Imported on use, because NNX does not import on every JAX."""

import dataclasses
from typing import Any

import jax
from flax import nnx
from jax import Array

from isl_jax.nn.adapters import mode_arguments


@dataclasses.dataclass(frozen=True)
class NNXNetwork:
    """The structure of an NNX module."""

    graph: nnx.GraphDef[Any]

    def module(self, params: Any, buffers: Any) -> Any:
        """Returns a new module that holds the given state."""
        return nnx.merge(self.graph, params, buffers, copy=True)

    def __call__(
        self, params: Any, buffers: Any, key: Array, *inputs: Any, train: bool
    ) -> tuple[Any, Any]:
        module = self.module(params, buffers)
        for index, (_, node) in enumerate(nnx.iter_graph(module)):
            if isinstance(node, nnx.RngKey):
                node[...] = jax.random.split(jax.random.fold_in(key, index), node.shape)
        module.train() if train else module.eval()
        output = module(*inputs, **mode_arguments(module.__call__, train))
        return output, nnx.split(module, nnx.Param, ...)[-1] if train else buffers


def split_nnx(module: nnx.Module) -> tuple[NNXNetwork, Any, Any]:
    """Returns the module's structure, and copies of its parameters and buffers."""
    graph, params, *buffers = nnx.split(nnx.clone(module), nnx.Param, ...)
    return NNXNetwork(graph), params, buffers[0]
