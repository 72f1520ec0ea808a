import json
import math
import re

import jax
import numpy as np
from compare import DESCENT, error, step_error

import isl_jax as isl

key, rng = jax.random.key(0), np.random.default_rng(0)
mesh = jax.make_mesh((2, 2), ("a", "b"))
rows = rng.gamma(2, size=(4096, 3)).astype(np.float32)
plain = isl.init(key, isl.MLP(3, (8,)), 4, DESCENT, projections=4)
learned = isl.Combined((isl.Orthogonal(4), isl.LearnedFeatures(2, (4,))))
cases = {
    "learned slices": (isl.init(key, isl.MLP(3, (8,)), 4, DESCENT, projections=learned), rows),
    "adversarial": (
        isl.with_critic(key, plain, isl.Critic(), optimizer=DESCENT, objective="wgan-gp"),
        rows[:4000],
    ),
    "conditional": (
        isl.init(key, isl.ConditionalMLP(1, (4,), (4,)), 1, DESCENT, context=rows[:2, 1:], k=4),
        (rows[:, :1], rows[:, 1:]),
    ),
}


def traffic(compiled):
    """The number of values in the collective operations."""
    kinds = "all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter"
    results = " ".join(re.findall(rf"= (.*?) (?:{kinds})(?:-start)?\(", compiled.as_text()))
    shapes = re.findall(r"\[([\d,]*)\]", results)
    return sum(math.prod(map(int, filter(None, shape.split(",")))) for shape in shapes)


errors, sizes = {}, {}
for name, (state, batch) in cases.items():
    small = jax.tree.map(lambda array: array[:200], batch)
    sharded = isl.step.lower(key, state, small, mesh=mesh).compile()
    errors[name] = step_error(state, sharded(key, state, small), isl.step(key, state, small))
    if name != "conditional":
        large = isl.step.lower(key, state, batch, mesh=mesh).compile()
        sizes[name] = traffic(sharded), traffic(large)

placed = jax.device_put(rows[:200], jax.NamedSharding(mesh, jax.P("a")))
steps = [isl.step(key, plain, batch) for batch in (placed, rows[:200])]
errors["a sharded batch"] = step_error(plain, *steps)

options = {"generator": isl.MLP(3, (8,)), "steps": 3, "batch_size": 101, "held_out": 0}
fits = [isl.fit(key, rows, mesh=own, progress=False, **options) for own in (mesh, None)]
errors["fit"] = error(*(model.sample(key, 50) for model in fits))
print(json.dumps({"errors": errors, "traffic": sizes}))
