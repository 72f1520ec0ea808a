"""Splits rows over the devices of the mesh in use. With no mesh, nothing here does anything."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import AxisType, Mesh, NamedSharding

T = TypeVar("T")


def _mesh_to_split_over() -> Any:
    """The mesh in use, unless the caller's own `shard_map` has already split the rows."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh if mesh.size > 1 and mesh.are_all_axes_auto else None


def by_rows(arrays: Any) -> Any:
    """Asks for each device to hold its own share of the arrays' rows."""
    mesh = _mesh_to_split_over()
    if not mesh:
        return arrays
    split = jax.P(mesh.axis_names)
    return jax.tree.map(lambda x: lax.with_sharding_constraint(x, split) if x.ndim else x, arrays)


def sum_over_devices(total: Callable[[Array, Array], Array], rows: Array, weights: Array) -> Array:
    """Computes `total(rows, weights)`, a weighted sum over rows, with no row leaving its device."""
    mesh = _mesh_to_split_over()
    if not mesh:
        return total(rows, weights)
    padding, split = (0, -len(rows) % mesh.size), jax.P(mesh.axis_names)
    each = jax.shard_map(
        lambda *own: total(*own)[None], in_specs=split, out_specs=split, check_vma=False
    )
    return each(jnp.pad(rows, (padding, (0, 0))), jnp.pad(weights, padding)).sum(axis=0)


def automatic(mesh: Mesh) -> Mesh:
    """The mesh with its sharding left to the compiler."""
    if not isinstance(mesh, Mesh):
        raise TypeError(f"mesh must be a jax.sharding.Mesh, as from jax.make_mesh, got {mesh!r}.")
    return Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names))


def on_any_mesh(function: Callable[..., T], *args: Any, mesh: Mesh | None = None) -> T:
    """Returns `function(*args)`, replicated, with the arguments' mesh or else `mesh` in use.

    Its axes are automatic inside: explicit ones, the default of `jax.make_mesh`, refuse scatters.
    """
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(args)]
    own = next((own for own in meshes if not own.empty), None)
    whole: NamedSharding | jax.P = jax.P()
    if own is None and mesh is not None:
        mesh = automatic(mesh)
        own, whole = mesh.abstract_mesh, NamedSharding(mesh, jax.P())
    elif own is None or own.manual_axes:
        return function(*args)
    with jax.sharding.use_abstract_mesh(own):
        if own.explicit_axes:
            return jax.sharding.auto_axes(function, out_sharding=whole)(*args)
        return lax.with_sharding_constraint(function(*args), whole)
