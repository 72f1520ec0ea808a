"""What every benchmark shares: options, seeds, timing, results files and the docs' tables."""

import argparse
import importlib.metadata
import json
import operator
import os
import platform
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

ROOT = Path(__file__).parent.parent
_PACKAGES = ("isl_jax", "jax", "flax", "optax", "numpy", "flowjax", "ott-jax", "scikit-learn")
_REDUCERS = {"worst": np.max, "least": np.min, "seconds": operator.itemgetter(0)}

T = TypeVar("T")
Scores = Mapping[str, Any]


def keys(seed: int, count: int = 3) -> jax.Array:
    """Independent keys for one seed: by convention for the data, the fit and the samples."""
    return jax.random.split(jax.random.key(seed), count)


def timed(function: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    """Returns a call's result and its seconds."""
    started = time.perf_counter()
    result = jax.block_until_ready(function(*args, **kwargs))
    return result, time.perf_counter() - started


def typical_seconds(call: Callable[[], Any], budget: float) -> float:
    """The median time of repeated calls, after one to warm up."""
    jax.block_until_ready(call())
    times: list[float] = []
    while sum(times) < budget or len(times) < 3:
        times.append(timed(call)[1])
    return float(np.median(times))


def _hardware() -> str:
    info = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    host = f"{models[0] if models else platform.processor()}, {cores} core{'s' * (cores != 1)}"
    device = jax.devices()[0]
    return host if device.platform == "cpu" else f"{device.device_kind}; host {host}"


def _cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    # Ratios near one need a digit more.
    digits = 4 if 1 <= value < 1.1 else 3
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{digits}g}"


def _summary(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row's labels and medians. A score named "worst ..." or "least ..." takes the extreme.

    "seconds" is the first seed's, which starts with nothing compiled.
    """
    summary = dict(row["labels"])
    for name in row["runs"][0]:
        values = [run[name] for run in row["runs"]]
        reduce = _REDUCERS.get(name.split()[0], np.median)
        summary[name] = values[0] if isinstance(values[0], str) else float(reduce(values))
    return summary | {"seeds": len(row["runs"])}


def markdown(rows: Sequence[Mapping[str, Any]]) -> str:
    """Formats result rows as a table."""
    summaries = [_summary(row) for row in rows]
    names = list(dict.fromkeys(name for summary in summaries for name in summary))
    names.sort(key=lambda name: name == "seeds")
    lines = [names, ["---"] * len(names)]
    lines += [[_cell(summary.get(name, "")) for name in names] for summary in summaries]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


class Benchmark:
    """One script's run. Use it as a context manager; the results are written as they come."""

    def __init__(
        self,
        name: str,
        description: str | None,
        *,
        seeds: int = 5,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument(
            "--quick", action="store_true", help="tiny sizes, to check that it runs"
        )
        parser.add_argument(
            "--seeds", type=int, default=seeds, help="seeds for the library's defaults"
        )
        parser.add_argument("--peer-seeds", type=int, default=1, help="seeds for the other rows")
        parser.add_argument("--only", default="", help="rerun the rows that match this pattern")
        for flag, settings in (options or {}).items():
            parser.add_argument(flag, **settings)
        self.options = given = parser.parse_args()
        self.name, self.quick, self._only = name, given.quick, given.only
        self.seeds, self.peer_seeds = (1, 1) if self.quick else (given.seeds, given.peer_seeds)
        self.folder = ROOT / "benchmarks" / "results" / ("quick" if self.quick else "")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._path = self.folder / f"{name}.json"
        # A run that is cut short keeps what it measured, without replacing a whole earlier result.
        self._partial = self._path.with_suffix(".partial.json")
        self._earlier = (
            json.loads(self._path.read_text())["rows"] if self._only and self._path.exists() else []
        )
        self._rows: list[dict[str, Any]] = []
        self._settings: dict[str, Any] = {}

    def setting(self, name: str, full: T, quick: T) -> T:
        """Chooses a setting by the mode, and records it."""
        self._settings[name] = value = quick if self.quick else full
        return value

    def cases(self, cases: Sequence[T]) -> Sequence[T]:
        """All the cases, or in quick mode the first."""
        return cases[:1] if self.quick else cases

    def wants(self, description: str) -> bool:
        """Whether `--only` selects a row or a figure."""
        return bool(re.search(self._only, description))

    def run(
        self,
        table: str,
        labels: Mapping[str, str],
        measure: Callable[[int], Scores],
        *,
        peer: bool = False,
    ) -> None:
        """Adds a row to `table`, from `measure(seed)` over the seeds."""
        if not self.wants(" ".join([table, *labels.values()])):
            self._rows += [r for r in self._earlier if (r["table"], r["labels"]) == (table, labels)]
            return
        if not self.quick:
            jax.clear_caches()
        runs = [dict(measure(seed)) for seed in range(self.peer_seeds if peer else self.seeds)]
        row = {"table": table, "labels": dict(labels), "hardware": _hardware(), "runs": runs}
        self._rows.append(json.loads(json.dumps(row, default=float)))
        self._write(self._partial)
        print(
            " | ".join(f"{name} {_cell(value)}" for name, value in _summary(row).items()),
            flush=True,
        )

    def summaries(self, table: str) -> list[dict[str, Any]]:
        """The rows of a table so far, as they are printed."""
        return [_summary(row) for row in self._rows if row["table"] == table]

    def save_figure(self, figure: Any, name: str) -> None:
        """Saves a picture beside the results."""
        figure.savefig(self.folder / f"{name}.png", dpi=80)

    def __enter__(self) -> "Benchmark":
        return self

    def _write(self, path: Path) -> None:
        versions = {"python": platform.python_version()}
        versions |= {package: importlib.metadata.version(package) for package in _PACKAGES}
        header = json.dumps({"settings": self._settings, "versions": versions}, indent=1)
        rows = ",\n".join(f"  {json.dumps(row, ensure_ascii=False)}" for row in self._rows)
        path.write_text(f'{header[:-2]},\n "rows": [\n{rows}\n ]\n}}\n')

    def __exit__(self, error: object, *_: object) -> None:
        for table in dict.fromkeys(row["table"] for row in self._rows):
            print(f"\n{table}\n{markdown([row for row in self._rows if row['table'] == table])}")
        if error:
            return
        self._write(self._path)
        self._partial.unlink(missing_ok=True)
        if not self.quick:
            update_docs()


def update_docs() -> None:
    """Rewrites each `<!-- script/table -->` block in the docs from its results file."""

    def block(match: re.Match[str]) -> str:
        path = ROOT / "benchmarks" / "results" / f"{match[1]}.json"
        results = json.loads(path.read_text()) if path.exists() else {"rows": []}
        rows = [row for row in results["rows"] if row["table"] == match[2]]
        if not rows:
            return match[0]
        hardware = " and ".join(sorted({row["hardware"] for row in rows}))
        script, version = match[1].split("-")[0], results["versions"]["jax"]
        source = f"`python -m benchmarks.{script}` on {hardware}; JAX {version}."
        return f"<!-- {match[1]}/{match[2]} -->\n{markdown(rows)}\n\n{source}\n<!-- end -->"

    for page in (ROOT / "docs").rglob("*.md"):
        page.write_text(
            re.sub(
                r"<!-- ([\w.-]+)/([\w-]+) -->.*?<!-- end -->", block, page.read_text(), flags=re.S
            )
        )
