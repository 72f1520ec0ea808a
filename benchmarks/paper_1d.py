"""The paper's one-dimensional setting, shared by Tables 9 and 10."""

import jax
import numpy as np
import optax

import isl_jax as isl
from isl_jax.stats.targets import ScalarTarget

T = isl.targets
TARGETS = [T.normal(), T.uniform(), T.cauchy(), T.pareto(), T.model_1(), T.model_2(), T.model_3()]
LOSSES = {"surrogate": isl.surrogate_loss, "default": isl.isl_loss}
K, BATCH = 10, 1000
GENERATOR = isl.MLP(1, (7, 13, 7))
OPTIMIZER = optax.adam(1e-2)


def data_of(target: ScalarTarget, key: jax.Array) -> np.ndarray:
    """Points in the target's own units, as the paper's sigmoid slope assumes."""
    return np.asarray(target.sample(key, 100 * BATCH))
