import jax
import pytest

import isl_jax as isl
from benchmarks.awkward import awkward_table, faults

KEY = jax.random.key(0)


@pytest.mark.parametrize("seed", range(6))
def test_an_awkward_table_keeps_its_properties(seed):
    table = awkward_table(seed, most_rows=1000, most_columns=12)
    assert faults(isl.fit(KEY, table, steps=0).sample(KEY, 2000), table) == []
