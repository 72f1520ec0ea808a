"""Keeps the processes of a run in step. Each holds the whole state, and runs the same loop."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding

from isl_jax.losses.sharding import automatic

T = TypeVar("T", int, float, bool)


def _is_shared(mesh: Mesh | None) -> bool:
    return mesh is not None and mesh.is_multi_process


def leads(mesh: Mesh | None) -> bool:
    """Whether this process shows the progress and writes the files."""
    return not _is_shared(mesh) or jax.process_index() == 0


def agreed(value: T, mesh: Mesh | None) -> T:
    """The leading process's value, for a decision that timing or rounding could split."""
    if not _is_shared(mesh):
        return value
    return type(value)(multihost_utils.broadcast_one_to_all(np.asarray(value)))


def check_same(summary: Callable[[], np.ndarray], mesh: Mesh | None) -> None:
    """Refuses a run whose processes were given different things."""
    if _is_shared(mesh):
        each = multihost_utils.process_allgather(summary().astype(np.float32))
        if not np.allclose(each, each[0], 0, 1e-3):
            raise ValueError(
                "Every process needs the same key, state, data and checkpoint file, but they "
                "differ. To give each process its own rows, call step with a global array."
            )


def replicated(arrays: Any, mesh: Mesh | None) -> Any:
    """Puts a copy on each of the mesh's devices."""
    if mesh is None:
        return arrays
    sharding = NamedSharding(automatic(mesh), jax.P())

    def copies(leaf: Any) -> Any:
        own = [jax.device_put(leaf, device) for device in mesh.local_devices]
        return jax.make_array_from_single_device_arrays(own[0].shape, sharding, own)

    return jax.tree.map(copies, arrays)


def local(arrays: Any, mesh: Mesh | None) -> Any:
    """This process's copy of replicated arrays."""
    return arrays if mesh is None else jax.tree.map(lambda x: x.addressable_data(0), arrays)
