"""Turns values into JSON and bytes, and back. Only classes marked `storable` are ever built."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")

_NAMED: dict[str, Any] = {}
_FIELDS: dict[type, tuple[str, ...]] = {}
_NUMERIC = ["bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
_NUMERIC += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def storable(cls: type[T]) -> type[T]:
    """Lets a dataclass or NamedTuple be saved. Its name and fields are then part of the format."""
    assert cls.__name__ not in _NAMED
    fields = getattr(cls, "_fields", None) or [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]
    # A Linen module has two more, which place it in another module.
    _FIELDS[cls] = tuple(name for name in fields if name not in ("parent", "name"))
    _NAMED[cls.__name__] = cls
    return cls


def storable_functions(**functions: Callable[..., Any]) -> None:
    """Lets functions be saved by name."""
    _NAMED.update(functions)


class NotStorable(TypeError):
    """A value is of a kind that a file cannot hold."""


class Writer:
    """Encodes values, collecting their arrays' bytes in `payload`."""

    def __init__(self) -> None:
        self.payload = bytearray()

    def _array(self, array: Any) -> dict[str, Any]:
        if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            return {
                "key": self._array(jax.random.key_data(array)),
                "impl": str(jax.random.key_impl(array)),
            }
        if array.dtype.name not in _NUMERIC:
            raise NotStorable(f"an array of {array.dtype}")
        node = {"dtype": array.dtype.name, "shape": array.shape, "offset": len(self.payload)}
        self.payload += np.asarray(array).tobytes()
        return node | {"device": isinstance(array, jax.Array)}

    def encode(self, value: Any) -> Any:
        value = (
            value.item() if isinstance(value, np.generic) and value.dtype.kind in "biufU" else value
        )
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, np.ndarray | jax.Array):
            return self._array(value)
        if type(value) in _FIELDS:
            fields = {name: self.encode(getattr(value, name)) for name in _FIELDS[type(value)]}
            return {"class": type(value).__name__, "fields": fields}
        if type(value) in (list, tuple):
            items = [self.encode(item) for item in value]
            return items if type(value) is list else {"tuple": items}
        if type(value) is dict:
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        for name, known in _NAMED.items():
            if known is value and not isinstance(known, type):
                return {"function": name}
        raise NotStorable(repr(value))


def is_storable(value: Any) -> bool:
    """Whether a file can hold the value."""
    try:
        Writer().encode(value)
    except NotStorable:
        return False
    return True


def _array(node: dict[str, Any], payload: bytes) -> Any:
    if node["dtype"] not in _NUMERIC or min(node["shape"], default=0) < 0:
        raise ValueError(f"an array of {node['dtype']} with shape {node['shape']}")
    count = math.prod(node["shape"])
    array = np.frombuffer(payload, jnp.dtype(node["dtype"]), count, node["offset"])
    array = array.reshape(node["shape"]).copy()
    return jax.device_put(array) if node["device"] else array


def decode(content: Any, payload: bytes) -> Any:
    """Undoes `Writer.encode`. The arrays together can be no larger than the payload."""
    room = len(payload)

    def build(node: Any) -> Any:
        nonlocal room
        match node:
            case list():
                return [build(item) for item in node]
            case {"tuple": items}:
                return tuple(build(items))
            case {"dict": pairs}:
                return dict(build(pairs))
            case {"key": data, "impl": impl}:
                return jax.random.wrap_key_data(build(data), impl=impl)
            case {"dtype": _}:
                array = _array(node, payload)
                if (room := room - array.nbytes) < 0:
                    raise ValueError("its arrays declare more bytes than it holds")
                return array
            case {"function": name} if name in _NAMED and not isinstance(_NAMED[name], type):
                return _NAMED[name]
            case {"class": name, "fields": fields} if _NAMED.get(name) in _FIELDS:
                if set(fields) != set(_FIELDS[_NAMED[name]]):
                    raise ValueError(f"a {name} with the fields {list(fields)}")
                return _NAMED[name](**{field: build(item) for field, item in fields.items()})
            case dict():
                raise ValueError(f"an unknown entry, {str(node)[:80]}")
        return node

    return build(content)
