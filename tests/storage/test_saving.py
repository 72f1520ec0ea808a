import json
import zipfile
from pathlib import Path
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import isl_jax as isl
from isl_jax.storage.files import load_value, save_value
from tests.storage import kinds
from tests.storage.kinds import KEY, KINDS, NORMALS, draw

VERSION_1 = Path(__file__).with_name("version_1")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.isl"


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_loads_with_identical_samples(kind, path):
    fitted = KINDS[kind]()
    fitted.save(path)
    loaded = isl.load(path)
    np.testing.assert_array_equal(draw(loaded), draw(fitted))
    assert (repr(loaded), loaded.columns, loaded.history) == (
        repr(fitted),
        fitted.columns,
        fitted.history,
    )
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_version_1_still_open(kind):
    expected = np.load(VERSION_1 / "expected.npz")[kind]
    error = np.abs(kinds.quartiles(isl.load(VERSION_1 / f"{kind}.isl")) - expected)
    assert (error <= 0.1 * (expected[2] - expected[0]) + 1e-6).all()


def test_runs_of_version_1_still_resume(path):
    expected = np.load(VERSION_1 / "expected.npz")["params"]
    assert isl.load_state(VERSION_1 / "state.isl", kinds.small_state()).params == expected
    path.write_bytes((VERSION_1 / "checkpoint.isl").read_bytes())
    state, history = kinds.small_run(steps=15, checkpoint=path)
    assert len(history.loss) == 15
    assert state.params == pytest.approx(1.5 * expected, rel=0.05)


@pytest.mark.slow
def test_a_model_saved_on_two_devices_gives_the_same_samples_here(run_python, path):
    printed = run_python(
        f"""
        import jax, isl_jax as isl
        model = isl.load({str(VERSION_1 / "table.isl")!r})
        print(model.sample(jax.random.key(0), 4).tolist())
        mesh = jax.make_mesh((2,), ("devices",))
        on_both = jax.device_put(model.params, jax.NamedSharding(mesh, jax.P()))
        model.with_params(on_both).save("model.isl")
        """,
        JAX_NUM_CPU_DEVICES="2",
        JAX_PLATFORMS="cpu",
    )
    np.testing.assert_array_equal(draw(isl.load(path)), json.loads(printed))


class Own(nn.Module):
    width: int = 4
    gain: float = 1.0

    @nn.compact
    def __call__(self, inputs):
        return self.gain * nn.Dense(2)(nn.Dense(self.width)(inputs))


def test_a_module_of_ones_own_is_asked_for_and_checked(path):
    model = isl.fit(KEY, NORMALS, generator=Own(), column_map="standardize", steps=0)
    model.save(path)
    np.testing.assert_array_equal(draw(isl.load(path, generator=Own())), draw(model))
    with pytest.raises(ValueError, match=r"Own\. Pass generator="):
        isl.load(path)
    for other in (Own(width=5), Own(gain=2.0)):
        with pytest.raises(ValueError, match="generator does not match"):
            isl.load(path, generator=other)


class Weights(NamedTuple):
    scale: jax.Array


def own_parts(kind):
    if kind == "nnx":
        nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
        return {"generator": nnx.Linear(8, 2, rngs=nnx.Rngs(0))}
    return {
        "generator": lambda params, noise: params.scale * noise,
        "params": Weights(jnp.full(2, 2, jnp.bfloat16)),
        "noise": lambda key, n: jax.random.laplace(key, (n, 2)),
    }


@pytest.mark.parametrize("kind", ["nnx", "function"])
def test_other_generators_load(kind, path):
    model = isl.fit(KEY, NORMALS, column_map="standardize", steps=0, **own_parts(kind))
    model = model.with_params(jax.tree.map(lambda x: x + 1, model.params))
    model.save(path)
    np.testing.assert_array_equal(draw(isl.load(path, **own_parts(kind))), draw(model))


def test_a_forecasters_own_encoder_loads(path):
    forecaster = isl.fit_forecaster(KEY, kinds.SERIES, encoder=Own(), steps=0, **kinds.SIZES)
    forecaster.save(path)
    np.testing.assert_array_equal(draw(isl.load(path, encoder=Own())), draw(forecaster))


def test_the_file_holds_no_rows_and_does_not_grow_with_them(path):
    sizes = []
    for n in (1000, 100_000):
        isl.fit(KEY, np.random.default_rng(0).normal(size=n)).save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.01 * sizes[0]


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    model = isl.load(VERSION_1 / "column.isl")
    path.write_text("old")

    def disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]
    with pytest.raises(FileNotFoundError, match="folder that does not exist"):
        model.save(path / "deeper" / "model.isl")


def test_a_damaged_file_is_refused_or_unchanged(path):
    whole, rng = (VERSION_1 / "column.isl").read_bytes(), np.random.default_rng(0)
    expected = draw(isl.load(VERSION_1 / "column.isl"))
    for place in [*range(0, 200, 3), *range(-150, 0, 3), *rng.integers(len(whole), size=50)]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << rng.integers(8)
        for content in (flipped, whole[:place]):
            path.write_bytes(content)
            try:
                outcome = np.array_equal(draw(isl.load(path)), expected)
            except ValueError as error:
                outcome = "damaged" in str(error)
            assert outcome


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "Upgrade isl_jax"),
        ('"class": "MLP"', '"class": "subprocess.Popen"', "unknown entry"),
        ('"function": "relu"', '"function": "eval"', "unknown entry"),
        ('"dtype": "float64"', '"dtype": "object"', "array of object"),
        ('"shape": [1024]', '"shape": [1000000000000]', "damaged"),
        ('"dim": 1', '"dim": 1000000000', "damaged"),
        ("[32, 32, 32]", "[32, 1000000000, 32]", "damaged"),
        ('"row_shape": {"tuple": []}', '"row_shape": {"tuple": [1000000000]}', "damaged"),
        ('"kind": "model"', '"kind": "checkpoint"', "holds a checkpoint"),
    ],
)
def test_an_altered_manifest_is_refused(old, new, message, path):
    members = dict(np.load(VERSION_1 / "column.isl"))
    manifest = members["manifest"].tobytes().decode()
    assert old in manifest
    with path.open("wb") as file:
        np.savez(
            file,
            **members | {"manifest": np.frombuffer(manifest.replace(old, new).encode(), np.uint8)},
        )
    with pytest.raises(ValueError, match=message):
        isl.load(path)


def test_a_foreign_or_compressed_file_is_refused(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.npy", bytes(10**6))
    for foreign in (path, VERSION_1 / "expected.npz", __file__):
        with pytest.raises(ValueError, match="not an isl_jax file"):
            isl.load(foreign)


def test_a_loaded_model_says_how_to_train_on():
    with pytest.raises(ValueError, match="fine_tune"):
        isl.step(KEY, isl.load(VERSION_1 / "table.isl").state, NORMALS)


DTYPES = st.sampled_from(["bool", "int8", "uint32", "int64", "float16", "float32", "float64"])
LEAVES = st.one_of(
    st.none(),
    st.integers(),
    st.floats(),
    st.text(),
    arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0)),
)


@settings(max_examples=100)
@given(
    st.recursive(
        LEAVES,
        lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.text(), x),
        max_leaves=6,
    )
)
def test_any_tree_survives_the_format(tmp_path_factory, tree):
    path = tmp_path_factory.getbasetemp() / "tree.isl"
    save_value(path, "state", tree)
    loaded = load_value(path, "state")
    assert repr(loaded) == repr(tree)
    np.testing.assert_equal(loaded, tree)


def test_keys_and_bfloat16_survive_the_format(path):
    save_value(path, "state", [KEY, jnp.full(3, 1.5, jnp.bfloat16)])
    key, values = load_value(path, "state")
    assert key == KEY
    chex.assert_trees_all_equal(values, jnp.full(3, 1.5, jnp.bfloat16), strict=True)
