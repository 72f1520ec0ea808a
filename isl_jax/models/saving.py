"""Saves and loads models and forecasters: their fields, and what sampling needs of their state."""

import dataclasses
import math
from typing import Any, NoReturn

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import register_dataclass

from isl_jax.nn.adapters import LinenNetwork, as_network
from isl_jax.nn.forecasters import DirectNetwork, RecurrentNetwork
from isl_jax.stats.noise import as_noise
from isl_jax.storage.archive import PathLike, unreadable
from isl_jax.storage.codec import is_storable, storable
from isl_jax.storage.files import filled, leaves_by_path, load_value, save_value
from isl_jax.training.state import Learner, Objective, TrainState

MOST_DECLARED_VALUES = 2**26
_NO_OPTIMIZER = optax.identity()


@storable
@dataclasses.dataclass(frozen=True)
class Own:
    """Stands in a file for code of the user's, which `load` takes as the argument `role`."""

    role: str
    description: str


@storable
@dataclasses.dataclass(frozen=True)
class Leaves:
    """Stands in a file for a pytree whose structure comes from the user's code."""

    by_path: dict[str, Any]


@register_dataclass
@dataclasses.dataclass(frozen=True)
class _Loaded(Objective):
    def value(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            "A loaded model has no optimiser or loss. Go on with fine_tune, or with "
            "init(..., params=model.params). To resume a run exactly, give it checkpoint=."
        )


def _or_own(value: Any, role: str) -> Any:
    name = getattr(value, "__name__", type(value).__name__)
    return value if is_storable(value) else Own(role, name)


def _stored_network(network: Any) -> Any:
    module = network.module if isinstance(network, LinenNetwork) else network
    if isinstance(module, DirectNetwork | RecurrentNetwork):
        parts = {role: _or_own(getattr(module, role), role) for role in ("encoder", "generator")}
        return dataclasses.replace(module, **parts)
    return _or_own(module, "generator")


def wave(shape: tuple[int, ...]) -> jax.Array:
    """Varied values that are the same on every JAX, as random ones need not be."""
    return jnp.sin(jnp.arange(math.prod(shape)) % 97).reshape(shape)


def probe_noise(state: TrainState, rows: int) -> jax.Array:
    """A `wave` in the shape of the state's noise."""
    return wave(jax.eval_shape(lambda: state.noise(jax.random.key(0), rows)).shape)


def _probe(fitted: Any) -> jax.Array:
    """The network's output on fixed inputs."""
    return jax.tree.leaves(
        fitted.state.generator.evaluate(jax.random.key(0), *fitted.probe_inputs())
    )[0]


def _own_parts(network: Any, noise: Any) -> list[Own]:
    parts = network, noise, getattr(network, "encoder", None), getattr(network, "generator", None)
    return [part for part in parts if isinstance(part, Own)]


def save(fitted: Any, path: PathLike, kind: str) -> None:
    """Saves a `Model` or a `Forecaster`."""
    state = fitted.state
    network, noise = _stored_network(state.generator.network), _or_own(state.noise, "noise")
    variables = state.params, state.generator.buffers
    content = {
        "fitted": dataclasses.replace(fitted, state=None),
        "network": network,
        "noise": noise,
        "variables": variables if is_storable(variables) else Leaves(leaves_by_path(variables)),
        "counts": (state.step, state.stage, state.skipped),
        "probe": np.asarray(_probe(fitted), float) if _own_parts(network, noise) else None,
    }
    save_value(path, kind, content)


def _state(
    content: dict[str, Any], given: dict[str, Any], params: Any, path: PathLike
) -> TrainState:
    def own(part: Any) -> Any:
        return given[part.role] if isinstance(part, Own) else part

    module, noise, variables = (
        own(content["network"]),
        as_noise(own(content["noise"])),
        content["variables"],
    )
    if isinstance(module, DirectNetwork | RecurrentNetwork):
        module = dataclasses.replace(
            module, encoder=own(module.encoder), generator=own(module.generator)
        )
    if isinstance(module, nn.Module):
        network: Any = LinenNetwork(module)
    else:
        template = params if isinstance(variables, Leaves) else variables[0]
        network, *like = as_network(jax.random.key(0), module, template)
        if isinstance(variables, Leaves):
            variables = filled(tuple(like), variables.by_path, f"generator does not match {path}")
    learner = Learner(*variables, (), None, _NO_OPTIMIZER, network, 1)  # type: ignore[call-arg]
    return TrainState(learner, None, noise, _Loaded(), *content["counts"])


def _check_sizes(fitted: Any) -> None:
    """Traces the network, which fails on parameters of the wrong shape and allocates nothing."""
    row_shape = getattr(fitted, "space", fitted).row_shape
    if math.prod(row_shape) > MOST_DECLARED_VALUES or math.prod(row_shape) != len(fitted.columns):
        raise ValueError(f"it declares rows of shape {row_shape}")
    shapes = jax.eval_shape(fitted.probe_inputs), jax.eval_shape(lambda: _probe(fitted))
    if sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(shapes)) > MOST_DECLARED_VALUES:
        raise ValueError(f"it declares more than {MOST_DECLARED_VALUES:,} inputs and outputs")


def load(
    path: PathLike,
    *,
    generator: Any = None,
    encoder: Any = None,
    noise: Any = None,
    params: Any = None,
) -> Any:
    """Reads a saved `Model` or `Forecaster`. Nothing in the file is run as code.

    Bundled networks and noise laws load from the path alone. Code of your own is not in the file,
    so pass it again; it must give the outputs that it gave when the file was saved.

    Args:
        path: From `save`.
        generator, encoder, noise: Your own, as they were passed to the fit.
        params: For a plain function whose parameters are in classes of your own: any such pytree.

    Raises:
        ValueError: If the file is damaged, foreign or newer, or your code does not match it.
    """
    content = load_value(path, "model", "forecaster")
    given = {"generator": generator, "encoder": encoder, "noise": noise}
    try:
        needed = {
            part.role: part.description for part in _own_parts(content["network"], content["noise"])
        }
    except (KeyError, TypeError) as error:
        raise unreadable(path, f"it lacks {error}") from error
    for role, value in given.items():
        if value is None and role in needed:
            raise ValueError(
                f"{path} was saved with a {role} of your own, {needed[role]}. Pass {role}=."
            )
    try:
        fitted = dataclasses.replace(content["fitted"], state=_state(content, given, params, path))
        _check_sizes(fitted)
        if needed:
            probe, saved = np.asarray(_probe(fitted), float), content["probe"]
            # Loose enough for another device's rounding.
            if (
                probe.shape != saved.shape
                or np.abs(probe - saved).max() > 0.02 * np.abs(saved).max()
            ):
                raise ValueError("its outputs differ")
    # The user's code and Flax raise errors of many kinds at parameters that do not fit.
    except Exception as error:
        if not needed:
            raise unreadable(path, error) from error
        raise ValueError(
            f"{' or '.join(needed)} does not match the one saved in {path} ({error}). Pass the "
            "same architecture as in the fit."
        ) from error
    return fitted
