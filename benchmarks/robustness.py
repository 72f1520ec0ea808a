"""Fits of randomly made awkward tables, kills in the middle of saving, and damaged files.

Every count of faults should be zero.
"""

import collections
import functools
import itertools
import multiprocessing
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

import isl_jax as isl
from benchmarks.awkward import awkward_table, faults
from benchmarks.harness import Benchmark, Scores


def fits(count: int, steps: int, seed: int) -> Scores:
    found: collections.Counter[str] = collections.Counter()
    for index in range(seed * count, (seed + 1) * count):
        table = awkward_table(index)
        try:
            model = isl.fit(jax.random.key(index), table, steps=steps, progress=False)
            own = faults(model.sample(jax.random.key(0), 10_000), table)
        except Exception as error:
            own = ["crashes"]
            print(repr(error))
        if own:
            print(f"table {index}: {own}")
        found.update(own)
    names = "crashes", "not finite", "sign lost", "whole numbers lost"
    return {"cases": count, "faults": ", ".join(f"{found[name]} {name}" for name in names)}


def two_files(folder: str) -> list[Path]:
    paths = [Path(folder, name) for name in ("first", "second")]
    for index, path in enumerate(paths):
        table = np.random.default_rng(index).gamma(2, size=(300, 3))
        isl.fit(jax.random.key(0), table, steps=0).save(path)
    return paths


def save_for_ever(paths: list[Path], target: Path, started: Any) -> None:
    models = [isl.load(path) for path in paths]
    models[0].save(target)
    started.set()
    for model in itertools.cycle(models):
        model.save(target)


def kills(count: int, seed: int) -> Scores:
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["isl_jax"])
    rng, lost = np.random.default_rng(seed), 0
    with tempfile.TemporaryDirectory() as folder:
        paths, target = two_files(folder), Path(folder, "target")
        expected = [isl.load(path).sample(jax.random.key(0), 5).tolist() for path in paths]
        for _ in range(count):
            started = processes.Event()
            saver = processes.Process(target=save_for_ever, args=(paths, target, started))
            saver.start()
            assert started.wait(60)
            time.sleep(rng.uniform(0, 0.05))
            saver.kill()
            saver.join()
            try:
                lost += isl.load(target).sample(jax.random.key(0), 5).tolist() not in expected
            except (ValueError, OSError):
                lost += 1
        cut = len(list(Path(folder).glob(".*.partial")))
    return {"cases": count, "faults": f"{lost} files lost ({cut} kills fell inside a write)"}


def damage(count: int, seed: int) -> Scores:
    rng, outcomes = np.random.default_rng(seed), collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        path = two_files(folder)[0]
        whole, expected = path.read_bytes(), isl.load(path).sample(jax.random.key(0), 100).tolist()
        for _ in range(count):
            # A third each in the headers, in the directory at the end, and anywhere.
            start = rng.choice(
                [rng.integers(300), len(whole) - 1 - rng.integers(200), rng.integers(len(whole))]
            )
            size = rng.choice([1, 1, 8, 1000])
            new, kept = [
                (rng.bytes(size), size),
                (bytes(size), size),
                (b"", size),
                (b"", len(whole)),
            ][rng.integers(4)]
            path.write_bytes(whole[:start] + new + whole[start + kept :])
            try:
                outcomes[isl.load(path).sample(jax.random.key(0), 100).tolist() == expected] += 1
            except ValueError:
                outcomes["refused"] += 1
    summary = (
        f"{outcomes[False]} changed ({outcomes['refused']} refused, {outcomes[True]} unchanged)"
    )
    return {"cases": count, "faults": summary}


def main() -> None:
    with Benchmark("robustness", __doc__, seeds=1) as bench:
        trained, steps = bench.setting("tables with training", 15, 1), bench.setting("steps", 50, 2)
        checks = {
            "awkward tables, start only": functools.partial(
                fits, bench.setting("tables", 185, 1), 0
            ),
            f"awkward tables, {steps} steps": lambda seed: fits(trained, steps, seed + 1000),
            "kills while saving": functools.partial(kills, bench.setting("kills", 100, 1)),
            "damaged files": functools.partial(damage, bench.setting("files", 1000, 10)),
        }
        for name, check in checks.items():
            bench.run("faults", {"check": name}, check)


if __name__ == "__main__":
    main()
