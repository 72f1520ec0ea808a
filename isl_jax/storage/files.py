"""Saves and reads values, and pytrees that the reader supplies the structure of."""

from typing import Any

import jax
import numpy as np

from isl_jax.storage import archive
from isl_jax.storage.archive import PathLike
from isl_jax.storage.codec import Writer, decode


def save_value(path: PathLike, kind: str, value: Any) -> None:
    """Writes one file, atomically."""
    writer = Writer()
    content = writer.encode(value)
    archive.write(path, kind, content, writer.payload)


def load_value(path: PathLike, *kinds: str) -> Any:
    """Reads a file of one of `kinds`."""
    content, payload = archive.read(path, kinds)
    try:
        return decode(content, payload)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise archive.unreadable(path, error) from error


def leaves_by_path(tree: Any) -> dict[str, Any]:
    """A pytree's leaves, which unlike its structure a file can always hold."""
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def filled(like: Any, leaves: dict[str, Any], mismatch: str) -> Any:
    """Puts `leaves_by_path` into the structure of `like`. An error starts with `mismatch`."""
    expected = leaves_by_path(like)
    for name in [*expected, *leaves]:
        shapes = [np.shape(own[name]) if name in own else "absent" for own in (leaves, expected)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                f"{mismatch}: {name} is {shapes[0]} in the file, and {shapes[1]} here."
            )
    return jax.tree.unflatten(jax.tree.structure(like), [leaves[name] for name in expected])
