"""Real data, downloaded with pooch or read from the folder that ISL_JAX_DATA names.

docs/data.md credits the sources and gives their licences.
"""

import gzip
import hashlib
import io
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pooch

FOLDER_VARIABLE = "ISL_JAX_DATA"
_RAW = "https://raw.githubusercontent.com"
_ETT = f"{_RAW}/zhouhaoyi/ETDataset/main/ETT-small"
_MNIST = f"{_RAW}/fgnt/mnist/master"
_RDATASETS = f"{_RAW}/vincentarelbundock/Rdatasets/master/csv"


class Source(NamedTuple):
    """A file's public address and its SHA-256. A local copy may be gzipped.

    A derived file is converted from what the address holds, so it cannot be downloaded as it is.
    """

    url: str
    sha256: str
    derived: bool = False


SOURCES = {
    "ETTh1.csv": Source(
        f"{_ETT}/ETTh1.csv", "f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066"
    ),
    "ETTh2.csv": Source(
        f"{_ETT}/ETTh2.csv", "a3dc2c597b9218c7ce1cd55eb77b283fd459a1d09d753063f944967dd6b9218b"
    ),
    "ETTm1.csv": Source(
        f"{_ETT}/ETTm1.csv", "6ce1759b1a18e3328421d5d75fadcb316c449fcd7cec32820c8dafda71986c9e"
    ),
    "ETTm2.csv": Source(
        f"{_ETT}/ETTm2.csv", "db973ca252c6410a30d0469b13d696cf919648d0f3fd588c60f03fdbdbadd1fd"
    ),
    "california_housing.csv": Source(
        f"{_RAW}/ageron/data/d3caa456a6abc23c3090887c0c27172046f17a90/housing/housing.csv",
        "2364609dc48bec7df3ba9dbb7041478e704ecddcee70ef1827ec3fc49d22c0cc",
    ),
    "winequality-white.csv": Source(
        f"{_RAW}/jbrownlee/Datasets/91d19aca5be094c329211e0ce0912c607d6eb114/winequality-white.csv",
        "659d419fff887f225bf977d20520bb64a64cae203e460087f809721d4430ba27",
    ),
    "eu_stock_markets.csv": Source(
        f"{_RDATASETS}/datasets/EuStockMarkets.csv",
        "aa5513f3ca55daf51294accae9a3f946e957ba53f405dc4fafb4e125e5c03818",
    ),
    "old_faithful.csv": Source(
        f"{_RDATASETS}/datasets/faithful.csv",
        "5043db1e2c51c8e8fd67e0868c768ae589770cc76ad0ac0c5b7afd1fca31fc57",
    ),
    "rain_sw_england.csv": Source(
        f"{_RDATASETS}/texmex/rain.csv",
        "6e2b47969785bc6f285aac6b5130fd9519f226c1e333b6e38cfddd2326a2af2f",
    ),
    "train-images-idx3-ubyte.gz": Source(
        f"{_MNIST}/train-images-idx3-ubyte.gz",
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    ),
    "train-labels-idx1-ubyte.gz": Source(
        f"{_MNIST}/train-labels-idx1-ubyte.gz",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    ),
    "t10k-images-idx3-ubyte.gz": Source(
        f"{_MNIST}/t10k-images-idx3-ubyte.gz",
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    ),
    "t10k-labels-idx1-ubyte.gz": Source(
        f"{_MNIST}/t10k-labels-idx1-ubyte.gz",
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
    "danish_fire.csv": Source(
        "https://dutangc.github.io/CASdatasets/",
        "4cf457181aa20cbc9715bb012cf95932846f49c987e5f81c896531d0d453c2f5",
        derived=True,
    ),
    "loss_alae.csv": Source(
        "https://dutangc.github.io/CASdatasets/",
        "a9af72a7ad0ea4c39f9dac1653d6b742a8ede6bced34067ae32bd50b07261e35",
        derived=True,
    ),
    "keystrokes_intervals.csv": Source(
        "https://userinterfaces.aalto.fi/136Mkeystrokes/data/Keystrokes.zip",
        "cf79b51a6777aaffbb2a07eaff440a1c12b0bd139e82b3b643761636ba7d1887",
        derived=True,
    ),
    "wiki_traffic_2016.csv": Source(
        "https://www.kaggle.com/c/web-traffic-time-series-forecasting/data",
        "d1c2b62152a432a0b98e99f8748eb9060139be5cf9165c74a32ecae35fa8990d",
        derived=True,
    ),
}


def has_local_folder() -> bool:
    """Whether real data can be read without a network."""
    return FOLDER_VARIABLE in os.environ


def _content(name: str) -> bytes:
    source = SOURCES[name]
    if not has_local_folder():
        if source.derived:
            raise FileNotFoundError(
                f"{name} is derived from {source.url}; see docs/data.md. Put it in a folder and "
                f"set {FOLDER_VARIABLE} to that folder."
            )
        cache = pooch.os_cache("isl_jax")
        return Path(pooch.retrieve(source.url, source.sha256, name, cache)).read_bytes()
    path = Path(os.environ[FOLDER_VARIABLE], name)
    content = (
        path.read_bytes() if path.exists() else gzip.decompress(Path(f"{path}.gz").read_bytes())
    )
    if hashlib.sha256(content).hexdigest() != source.sha256:
        raise ValueError(
            f"{path} is not the file that the results were made with: its SHA-256 differs."
        )
    return content


def read_csv(name: str, **options: Any) -> pd.DataFrame:
    """Reads one of `SOURCES`."""
    return pd.read_csv(io.BytesIO(_content(name)), float_precision="round_trip", **options)


def mnist(part: str) -> tuple[np.ndarray, np.ndarray]:
    """The images and labels of "train" or "t10k"."""
    images, labels = (
        np.frombuffer(gzip.decompress(_content(f"{part}-{name}-ubyte.gz")), np.uint8, offset=offset)
        for name, offset in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(-1, 28, 28), labels


def _positive(column: pd.Series) -> pd.DataFrame:
    return column[column > 0].to_frame()


TABLES = {
    "wine": lambda: read_csv("winequality-white.csv", header=None).iloc[:, :11].drop_duplicates(),
    "housing": lambda: read_csv("california_housing.csv").iloc[:, :9].dropna(),
    "stock returns": lambda: np.log(read_csv("eu_stock_markets.csv", index_col=0)).diff().dropna(),
    "Danish fire parts": lambda: read_csv("danish_fire.csv")[["Building", "Contents", "Profits"]],
    "Old Faithful": lambda: read_csv("old_faithful.csv", index_col=0),
    "keystrokes subset": lambda: _positive(read_csv("keystrokes_intervals.csv")["interval_ms"]),
    "Wikipedia subset": lambda: _positive(read_csv("wiki_traffic_2016.csv", index_col=0).stack()),
    "Danish fire total": lambda: read_csv("danish_fire.csv")[["Total"]],
    "loss and ALAE": lambda: read_csv("loss_alae.csv")[["Loss", "ALAE"]],
    "rain": lambda: read_csv("rain_sw_england.csv", index_col=0),
}


def halves(name: str) -> tuple[np.ndarray, np.ndarray]:
    """One of `TABLES`, split at random into a half to fit and a half to score on."""
    rows = TABLES[name]().to_numpy(float)
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    return rows[: len(rows) // 2], rows[len(rows) // 2 :]
