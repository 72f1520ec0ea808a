"""Ways to cut rows into one-dimensional slices."""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import register_dataclass
from jax.typing import ArrayLike

from isl_jax.losses.inputs import as_count, as_float

MAX_SLICES = 65_536
STATIC = {"static": True}


def _unchanged(rows: Array) -> Array:
    return rows


class View(NamedTuple):
    """A set of slices: rows go through `features`, then are projected on `directions`.

    Attributes:
        directions: `(slices, f)`, or None to take each feature as a slice.
        features: Maps `(n, d)` rows to `(n, f)`, each row by itself.
    """

    directions: Array | None
    features: Callable[[Array], Array] = _unchanged


Score = Callable[[View], Array]


class Slicer(abc.ABC):
    """Chooses slices. A subclass is a pytree that defines `views`, and `init` if it learns."""

    def init(self, key: Array, dim: int) -> Any:
        """Returns parameters for training to move by gradient ascent, or None."""
        return None

    @abc.abstractmethod
    def views(self, key: Array, params: Any, dim: int, score: Score) -> list[View]:
        """Returns views of rows with `dim` columns. The loss is the mean over views.

        `score(view)` gives the present loss on each slice, for slicers that search.
        """


def _slice_count(count: Any, name: str = "The number of projections") -> int:
    return as_count(count, name, most=MAX_SLICES)


def _unit(vectors: Array) -> Array:
    return vectors / jnp.linalg.norm(vectors, axis=-1, keepdims=True)


def _random_directions(key: Array, count: int, dim: int) -> Array:
    return _unit(jax.random.normal(key, (_slice_count(count), dim)))


def _require(params: Any, slicer: Slicer) -> Any:
    if params is None:
        raise ValueError(
            f"{type(slicer).__name__} has parameters: pass slicer_params=slicer.init(key, dim) "
            "and move them by gradient ascent, or let `init` or `fit` do so."
        )
    return params


@register_dataclass
@dataclasses.dataclass(frozen=True)
class Sphere(Slicer):
    """Independent directions, uniform on the sphere, as in the paper's Algorithm 2."""

    count: int = dataclasses.field(default=64, metadata=STATIC)

    def views(self, key: Array, params: Any, dim: int, score: Score) -> list[View]:
        return [View(_random_directions(key, self.count, dim))]


@register_dataclass
@dataclasses.dataclass(frozen=True)
class Orthogonal(Slicer):
    """Random directions that avoid each other: orthogonal blocks, or even angles in the plane."""

    count: int = dataclasses.field(default=64, metadata=STATIC)

    def views(self, key: Array, params: Any, dim: int, score: Score) -> list[View]:
        count = _slice_count(self.count)
        if dim == 2:
            angles = (jnp.arange(count) + jax.random.uniform(key)) * (math.pi / count)
            return [View(jnp.stack([jnp.cos(angles), jnp.sin(angles)], axis=1))]
        size = min(dim, count)
        blocks = jax.random.orthogonal(key, size, (-(-count // size),), m=dim)
        return [View(blocks.reshape(-1, dim)[:count])]


@register_dataclass
@dataclasses.dataclass(frozen=True)
class Axes(Slicer):
    """The coordinate axes: the marginals."""

    def views(self, key: Array, params: Any, dim: int, score: Score) -> list[View]:
        return [View(None)]


@register_dataclass
@dataclasses.dataclass(frozen=True)
class Given(Slicer):
    """The rows of a `(p, d)` array."""

    directions: Array

    def views(self, key: Array, params: Any, dim: int, score: Score) -> list[View]:
        directions = as_float(self.directions)
        if directions.ndim != 2 or directions.shape[1] != dim:
            raise ValueError(
                f"projections must have shape (p, {dim}) for rows of shape ({dim},), "
                f"got {directions.shape}."
            )
        _slice_count(len(directions))
        return [View(directions)]


@register_dataclass
@dataclasses.dataclass(frozen=True)
class WorstOf(Slicer):
    """The `count` directions with the highest loss among random `candidates`."""

    count: int = dataclasses.field(default=16, metadata=STATIC)
    candidates: int = dataclasses.field(default=256, metadata=STATIC)

    def views(self, key: Array, params: Any, dim: int, score: Score) -> list[View]:
        directions = _random_directions(key, self.candidates, dim)
        count = as_count(self.count, "count", most=self.candidates)
        _, worst = lax.top_k(lax.stop_gradient(score(View(directions))), count)
        return [View(directions[worst])]


@register_dataclass
@dataclasses.dataclass(frozen=True)
class Ascent(Slicer):
    """Directions that training moves, by gradient ascent, to where the loss is highest."""

    count: int = dataclasses.field(default=32, metadata=STATIC)

    def init(self, key: Array, dim: int) -> Array:
        return _random_directions(key, self.count, dim)

    def views(self, key: Array, params: Any, dim: int, score: Score) -> list[View]:
        return [View(_unit(_require(params, self)))]


@register_dataclass
@dataclasses.dataclass(frozen=True)
class Features(Slicer):
    """Slices through a feature map of your own.

    Attributes:
        features: Maps `(n, d)` rows to `(n, f)`, each row by itself.
        slicer: How to slice the features.
    """

    features: Callable[[Array], Array] = dataclasses.field(metadata=STATIC)
    slicer: Slicer = dataclasses.field(default_factory=Sphere)

    def _flat_features(self, rows: Array) -> Array:
        return as_float(self.features(rows)).reshape(len(rows), -1)

    def _width(self, dim: int) -> int:
        return jax.eval_shape(self._flat_features, jnp.zeros((1, dim))).shape[1]

    def init(self, key: Array, dim: int) -> Any:
        return self.slicer.init(key, self._width(dim))

    def views(self, key: Array, params: Any, dim: int, score: Score) -> list[View]:
        def lift(view: View) -> View:
            return View(view.directions, lambda rows: view.features(self._flat_features(rows)))

        inner = self.slicer.views(key, params, self._width(dim), lambda view: score(lift(view)))
        return [lift(view) for view in inner]


@register_dataclass
@dataclasses.dataclass(frozen=True)
class LearnedFeatures(Slicer):
    """Curved slices: the `count` outputs of a small network that training moves by ascent."""

    count: int = dataclasses.field(default=16, metadata=STATIC)
    hidden: tuple[int, ...] = dataclasses.field(default=(64, 64), metadata=STATIC)

    def init(self, key: Array, dim: int) -> list[tuple[Array, Array]]:
        sizes = (dim, *self.hidden, _slice_count(self.count))
        layers = []
        for index, size in enumerate(sizes[1:]):
            # The extra row is the bias.
            draw = jax.random.normal(jax.random.fold_in(key, index), (sizes[index] + 1, size))
            layers.append((draw[1:] * math.sqrt(2 / sizes[index]), draw[0] / 2))
        return layers

    def views(self, key: Array, params: Any, dim: int, score: Score) -> list[View]:
        *hidden, (output, _) = _require(params, self)

        def features(rows: Array) -> Array:
            for weights, bias in hidden:
                rows = jax.nn.leaky_relu(rows @ weights + bias, 0.2)
            return rows @ output

        return [View(None, features)]


@register_dataclass
@dataclasses.dataclass(frozen=True)
class Combined(Slicer):
    """Several slicers, each with an equal share of the loss."""

    slicers: tuple[Slicer, ...]

    def init(self, key: Array, dim: int) -> Any:
        keys = jax.random.split(key, len(self.slicers))
        params = tuple(slicer.init(k, dim) for slicer, k in zip(self.slicers, keys, strict=True))
        return params if jax.tree.leaves(params) else None

    def views(self, key: Array, params: Any, dim: int, score: Score) -> list[View]:
        keys = jax.random.split(key, len(self.slicers))
        parts = zip(self.slicers, keys, params or [None] * len(self.slicers), strict=True)
        return [view for slicer, k, own in parts for view in slicer.views(k, own, dim, score)]


Projections = int | ArrayLike | Slicer


def as_slicer(projections: Projections, dim: int) -> Slicer:
    """Reads a count as random directions, and an array as given ones."""
    if isinstance(projections, Slicer):
        return projections
    if not isinstance(projections, int) and jnp.asarray(projections).ndim:
        return Given(jnp.asarray(projections))
    # Even angles are free in the plane. Above it, orthogonalising costs more than it gains.
    return (Orthogonal if dim == 2 else Sphere)(_slice_count(projections))


def mean_over_views(key: Array, slicer: Slicer, params: Any, dim: int, score: Score) -> Array:
    """Averages `score` over each view's slices, then over the views."""
    views = slicer.views(key, params, dim, score)
    return jnp.mean(jnp.stack([jnp.mean(score(view)) for view in views]))
