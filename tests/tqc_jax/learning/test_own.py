"""Users' own Flax modules."""

import shutil
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import nnx

import tqc_jax
from tqc_jax.errors import InputError
from tqc_jax.learning.networks import loop
from tqc_jax.learning.own import graph, identity
from tqc_jax.learning.own.adapter import adapt

FIELDS = Path(__file__).parents[2] / "format-1" / "dataset"
OPTIONS = {"epochs": 40, "learning_rate": 0.03, "batch_size": 8}


class Pooled(nn.Module):
    rate: float = 0.02

    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.8)(x.mean((1, 2, 3)))
        return nn.Dropout(self.rate, deterministic=not train)(nn.Dense(6)(x))


class Local(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.gelu(nn.Conv(4, (3, 3, 3), padding="CIRCULAR")(x))


@pytest.fixture(scope="module")
def run(made_up, tmp_path_factory):
    return tqc_jax.train(Pooled(), made_up(), tmp_path_factory.mktemp("run"), **OPTIONS)


def test_a_module_learns_and_predicts_without_its_class(run, made_up, tqc, tmp_path):
    mean = tqc_jax.train("mean", made_up(), tmp_path / "mean")
    assert run.metrics["test"]["rmse_k"] < mean.metrics["test"]["rmse_k"] / 3
    test = made_up().samples().split().test
    for surrogate in (tqc_jax.load_surrogate(run), tqc_jax.load_surrogate(run, Pooled())):
        np.testing.assert_allclose(
            surrogate.evaluate(test), run.read_arrays("test.npz")["predicted_k"], rtol=1e-5
        )
    np.save(tmp_path / "image.npy", test.phase[0])
    assert "by Pooled" in tqc("predict", tmp_path / "image.npy", "--model", run.path).stdout


def test_it_resumes_as_if_unbroken_also_from_streamed_data(run, made_up, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "RESIDENT_BYTES", 20_000)
    for epochs in (2, 4):
        continued = tqc_jax.train(Pooled(), made_up(), tmp_path, **OPTIONS | {"epochs": epochs})
    np.testing.assert_allclose(continued.history[:, 2:], run.history[:4, 2:], rtol=1e-3)
    with pytest.raises(InputError, match="Pooled that computes something else"):
        tqc_jax.train(Pooled(0.5), made_up(), tmp_path, **OPTIONS)


def signature(module, seed=0):
    return identity.signature(adapt(module, np.ones((1, 3, 2, 2, 2), "f4"), seed), (3, 2, 2, 2))


def layer(function, name="dense"):
    class Layer(nn.Module):
        @nn.compact
        def __call__(self, x):
            return function(nn.Dense(8, name=name)(x))

    return Layer()


def test_a_module_is_known_by_what_it_computes_and_not_by_its_text():
    first = signature(layer(nn.sigmoid))
    assert identity.agree(first, signature(layer(lambda y: (1 + nn.tanh(y / 2)) / 2), seed=1))
    assert not identity.agree(first, signature(layer(nn.tanh)))
    assert not identity.agree(first, signature(layer(nn.sigmoid, name="renamed")))


def test_a_run_that_holds_a_hash_of_its_module_resumes(run, made_up, tmp_path):
    copy = tqc_jax.open_run(shutil.copytree(run.path, tmp_path / "run"))
    copy.write_json("run.json", run.record | {"module": "544a9266e83b9a08"})
    continued = tqc_jax.train(Pooled(), made_up(), copy.path, **OPTIONS | {"epochs": 41})
    np.testing.assert_allclose(continued.history[:-1], run.history)
    assert continued.record["module"] == run.record["module"]


def test_the_graph_names_no_file_and_reads_out_in_full_precision(run):
    stored = run.read_arrays("weights.npz")["graph"].tobytes()
    assert b".py" not in stored
    text = jax.export.deserialize(bytearray(stored)).mlir_module()
    readout = [line for line in text.splitlines() if "dot_general" in line][-1]
    assert "precision = [HIGHEST, HIGHEST]" in readout


def test_other_grids_need_the_module_and_no_other_will_do(run, made_up):
    image = made_up().samples().phase[1]
    with pytest.raises(InputError, match="module="):
        tqc_jax.load_surrogate(run).predict(np.tile(image, (2, 1, 1)))
    curves = tqc_jax.load_surrogate(run, Pooled()).predict([image, np.tile(image, (2, 1, 1))])
    np.testing.assert_allclose(*curves.temperature_rise_k, rtol=1e-5)
    with pytest.raises(InputError, match="not those of the trained Pooled"):
        tqc_jax.load_surrogate(run, Local()).predict(image)


def test_a_graph_that_calls_other_code_is_never_run(run, made_up, tmp_path):
    exported = jax.export.export(jax.jit(jax.numpy.linalg.inv))(np.eye(2, dtype="f4"))
    assert not graph.to_graph(jax.numpy.linalg.inv, np.eye(2, dtype="f4")).size
    copy = tqc_jax.open_run(shutil.copytree(run.path, tmp_path / "run"))
    for content, cause in [(exported.serialize(), "calls other code"), (b"junk", "cannot read")]:
        weights = run.read_arrays("weights.npz") | {"graph": np.frombuffer(content, np.uint8)}
        copy.write_arrays("weights.npz", weights)
        with pytest.raises(InputError, match=cause):
            tqc_jax.load_surrogate(copy).predict(made_up().samples().phase[1])


def test_an_output_on_the_grid_learns_the_fields(tmp_path):
    run = tqc_jax.train(Local(), FIELDS, tmp_path, epochs=15, learning_rate=0.03, batch_size=4)
    test = run.split(tqc_jax.open_dataset(FIELDS).samples()).test
    curves, exact = (
        tqc_jax.load_surrogate(run).predict(test.phase),
        test.fields["plastic_work_j"][:],
    )
    work_j = curves.fields["plastic_work_j"]
    np.testing.assert_allclose(work_j.sum((1, 2, 3)), curves.plastic_work_j[:, -1], rtol=1e-6)
    # A network that had learned nothing would spread each phase's work evenly.
    soft = test.phase == 0
    even = np.mean(exact, (1, 2, 3), where=soft, keepdims=True)
    assert np.linalg.norm((work_j - exact)[soft]) < 0.95 * np.linalg.norm((even - exact)[soft])


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (Local, r"instance of the module, such as Local\(\)"),
        (Local(), "tqc dataset --fields"),
        (nn.Embed(3, 2), r"\(batch, x, y, z, channel\), here 2 × 6 × 5 × 4 × 2"),
    ],
)
def test_a_module_that_cannot_serve_writes_nothing(made_up, tmp_path, module, cause):
    with pytest.raises(InputError, match=cause):
        tqc_jax.train(module, made_up(), tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_an_nnx_module_learns(made_up, tmp_path):
    class Mine(nnx.Module):
        def __init__(self, rngs):
            self.norm, self.drop = (
                nnx.BatchNorm(2, momentum=0.8, rngs=rngs),
                nnx.Dropout(0.02, rngs=rngs),
            )
            self.linear = nnx.Linear(2, 6, rngs=rngs)

        def __call__(self, x):
            return self.drop(self.linear(self.norm(x.mean((1, 2, 3)))))

    run = tqc_jax.train(Mine(nnx.Rngs(0)), made_up(), tmp_path / "run", **OPTIONS)
    mean = tqc_jax.train("mean", made_up(), tmp_path / "mean")
    assert run.metrics["test"]["rmse_k"] < mean.metrics["test"]["rmse_k"] / 3
    test = made_up().samples().split().test
    given = tqc_jax.load_surrogate(run, Mine(nnx.Rngs(1))).evaluate(test)
    np.testing.assert_allclose(given, run.read_arrays("test.npz")["predicted_k"], rtol=1e-5)
