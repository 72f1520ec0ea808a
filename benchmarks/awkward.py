"""Randomly made awkward tables, and what samples of them must keep."""

import numpy as np


def awkward_table(seed: int, most_rows: int = 20_000, most_columns: int = 50) -> np.ndarray:
    """Dependent columns with mixed scales, atoms, heavy tails, constants and copies."""
    rng = np.random.default_rng(seed)
    n, dim = np.exp(rng.uniform(np.log([20, 1]), np.log([most_rows, most_columns + 1]))).astype(int)
    shared, columns = rng.normal(size=n), []
    for _ in range(dim):
        z = rng.normal(size=n) + rng.normal() * shared
        kinds = [
            z,
            1.7e9 + z,
            np.exp(rng.uniform(0.1, 4) * z),
            z / rng.normal(size=n),
            rng.pareto(rng.uniform(0.3, 3), n),
            np.maximum(z - rng.normal(), 0),
            np.minimum(np.exp(z), 2),
            np.round(np.exp(z)),
            z > rng.uniform(0, 3),
            np.full(n, rng.normal()),
            np.where(np.arange(n) == 0, 1e12, z),
            columns[-1] if columns else np.sort(z),
        ]
        columns.append(kinds[rng.integers(len(kinds))] * rng.choice([1, 1, 1e-8, 1e8]))
    return np.column_stack(columns)


def faults(samples: np.ndarray, table: np.ndarray) -> list[str]:
    """Names each property that some column of the table has and its samples lack."""
    properties = {
        "not finite": [np.isfinite],
        "sign lost": [lambda x: x > 0, lambda x: x >= 0],
        "whole numbers lost": [lambda x: x == np.round(x)],
    }
    return [
        name
        for name, tests in properties.items()
        if any((holds(table).all(axis=0) & ~holds(samples).all(axis=0)).any() for holds in tests)
    ]
