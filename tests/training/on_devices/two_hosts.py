import functools
import json
import sys
from pathlib import Path

import jax
import numpy as np
from compare import DESCENT, error, step_error
from jaxlib import _jax

import isl_jax as isl

# Gloo would listen on the host name's address, and JAX has no setting for that.
_jax.make_gloo_tcp_collectives = functools.partial(
    _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
)
address, rank, folder = f"127.0.0.1:{sys.argv[1]}", int(sys.argv[2]), Path(sys.argv[3])
jax.distributed.initialize(
    address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
key, mesh = jax.random.key(0), jax.make_mesh((2,), ("rows",))
rows = np.random.default_rng(0).gamma(2, size=(400, 2)).astype(np.float32)

state = isl.init(key, isl.MLP(2, (8,)), 4, DESCENT, projections=4)
own = np.split(rows, 2)[rank]
batch = jax.make_array_from_process_local_data(jax.NamedSharding(mesh, jax.P("rows")), own)
errors = {"step": step_error(state, isl.step(key, state, batch), isl.step(key, state, rows))}

options = {"generator": isl.MLP(2, (8,)), "steps": 5, "batch_size": 100, "progress": False}
shared = isl.fit(key, rows, mesh=mesh, checkpoint=folder / "run", **options)
errors["fit"] = error(shared.history.loss, isl.fit(key, rows, **options).history.loss)
samples = shared.sample(key, 3).tolist()

try:
    refusal = isl.train(key, state, own, steps=1, mesh=mesh, progress=False)
except ValueError as raised:
    refusal = str(raised)
print(json.dumps({"errors": errors, "samples": samples, "refusal": refusal}))
