import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest
import xarray

import tqc_jax
from tqc_jax import open_dataset
from tqc_jax.dataset.store import is_dataset
from tqc_jax.files.locks import exclusive


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def done(path):
    return len(open_dataset(path).done) if is_dataset(path) else 0


def assert_same(path, other, count):
    for name in open_dataset(path).arrays:
        rows = slice(None if name == "strain" else count)
        np.testing.assert_array_equal(*(open_dataset(p).read(name, rows) for p in (path, other)))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def workers_of(process):
    return [
        p for p in psutil.Process(process.pid).children() if "spawn_main" in " ".join(p.cmdline())
    ]


def test_samples_are_the_generators_and_the_solvers(tiny_dataset):
    samples = open_dataset(tiny_dataset).samples()
    np.testing.assert_array_equal(samples.phase[17], tqc_jax.generate(samples.study, 0, 17))
    alone = tqc_jax.solve(samples.phase[17], samples.study, "jax", samples.tqc[17])
    np.testing.assert_allclose(samples.temperature_rise_k[17], alone.temperature_rise_k, atol=2e-6)


@pytest.mark.filterwarnings("error")
def test_xarray_opens_it(tiny_dataset):
    data = xarray.open_zarr(tiny_dataset)
    assert data.phase.sizes == {"sample": 24, "x": 8, "y": 6, "z": 5}
    assert data.temperature_rise_k.dims == ("sample", "increment")
    assert data.done.all()
    assert (data.attrs["format"], data.attrs["study"]["name"]) == (2, "paper")
    np.testing.assert_array_equal(data.stress_mpa, open_dataset(tiny_dataset).read("stress_mpa"))


def test_inspect_gives_progress_and_ranges(tqc, tiny_dataset):
    summary = json.loads(tqc("inspect", tiny_dataset, "--json").stdout)
    assert (summary["study"], summary["done"], summary["count"]) == ("paper", 24, 24)
    assert summary["voxel_size_mm"] == [1, 1, 1]
    assert 0.7 < summary["ranges"]["tqc"][0] < summary["ranges"]["tqc"][1] < 0.8


def test_every_kind_of_interruption_ends_in_the_same_arrays(tmp_path, study_file, start_tqc, tqc):
    count, broken, unbroken = 300, tmp_path / "broken", tmp_path / "unbroken"
    options = ["--study", study_file, "--engine", "jax", "--count", count, "--workers"]
    assert tqc("dataset", unbroken, *options, 2).exit_code == 0

    # In a background job SIGINT is ignored, which the command would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for interruption in (signal.SIGKILL, signal.SIGINT):
        before = done(broken)
        process = start_tqc("dataset", broken, *options, 1)
        wait_for(lambda: done(broken) > before)  # noqa: B023
        workers = workers_of(process)
        for listener in (
            c for p in [psutil.Process(process.pid), *workers] for c in p.net_connections()
        ):
            assert listener.laddr.ip == "127.0.0.1"
        (os.kill if interruption == signal.SIGKILL else os.killpg)(process.pid, interruption)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode != 0
        stored = open_dataset(broken)
        assert stored.left_out
        assert np.isnan(stored.read("plastic_work_j")[-1]).all()
        assert np.isfinite(stored.read("plastic_work_j", stored.done)).all()

    before, process = done(broken), start_tqc("dataset", broken, *options, 1)
    wait_for(lambda: done(broken) > before)
    workers_of(process)[0].kill()
    assert process.wait() == 0
    assert_same(broken, unbroken, count)


def test_a_full_disk_loses_nothing_and_a_larger_count_extends(
    copy, tiny_dataset, study_file, start_tqc, tqc
):
    command = ["dataset", copy, "--study", study_file, "--count", 100]
    process = start_tqc(*command)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (14_000, 14_000))
    assert "the same command continues" in process.communicate()[1]
    assert process.returncode == 2
    assert tqc(*command).exit_code == 0
    assert (done(copy), open_dataset(copy).attributes["engine"]) == (100, "jax")
    assert_same(copy, tiny_dataset, 24)


def test_a_kill_during_form_compilation_blocks_nothing(tmp_path, study_file, start_tqc):
    cache = tmp_path / "cache"
    jax_cache = {"JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir}
    env = os.environ | jax_cache | {"XDG_CACHE_HOME": str(cache)}
    command = ["dataset", tmp_path / "out", "--study", study_file, "--count", 2, "--fields"]
    command += ["--engine", "dolfinx"]
    process = start_tqc(*command, env=env)
    wait_for(lambda: list(cache.glob("*/*/*/forms/*.c")))
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert start_tqc(*command, env=env).wait() == 0
    made = open_dataset(tmp_path / "out")
    assert made.attributes["engine"] == "dolfinx"
    np.testing.assert_allclose(
        made.read("voxel_plastic_work_j").sum((1, 2, 3)),
        made.read("plastic_work_j")[:, -1],
        rtol=1e-5,
    )


def test_a_real_scheduler_gives_the_same_arrays(tmp_path, tiny_dataset, study_file, tqc):
    dask, address = Path(sys.executable).with_name("dask"), tmp_path / "scheduler.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", address]
    (tmp_path / "elsewhere").mkdir()
    processes = [
        subprocess.Popen(
            [dask, *role, *common], cwd=tmp_path / "elsewhere", stderr=subprocess.DEVNULL
        )
        for role in (["scheduler", "--port", "0"], ["worker", "--no-nanny"])
    ]
    try:
        url = json.loads(wait_for(lambda: address.exists() and address.read_text()))["address"]
        options = ["--study", study_file, "--engine", "jax", "--count", 24, "--scheduler", url]
        assert tqc("dataset", tmp_path / "out", *options).exit_code == 0
    finally:
        for process in processes:
            process.kill()
    assert_same(tmp_path / "out", tiny_dataset, 24)


def test_a_failed_sample_is_recorded_and_the_others_go_on(tmp_path, study_file, scheduler, tqc):
    """The load is past the limit of the one sample in which no strong layer carries it."""
    phase = "[[phase]]\nyoungs_modulus_mpa = 2e5\npoisson_ratio = 0.3\ndensity_kg_m3 = 7800\n"
    phase += "specific_heat_j_kg_k = 460\nhardening = "
    study_file.write_text(
        f"[[load.step]]\nstress_mpa = {{ xx = 310 }}\n{phase}[[200, 0]]\n{phase}[[900, 0]]\n"
    )
    images = np.zeros((3, 8, 6, 5), np.uint8)
    images[::2, :, :3] = 1
    for i, image in enumerate(images):
        np.save(tmp_path / f"{i}.npy", image)
    options = ["--study", study_file, "--images", tmp_path, "--scheduler", scheduler]
    result = tqc("dataset", tmp_path / "out", *options)
    made = open_dataset(tmp_path / "out")
    assert result.exit_code == 1
    assert made.done.tolist() == [0, 2]
    assert "increment 13 of 20" in made.failures[1]
    assert made.failures[1] in result.stderr


def test_images_are_recorded_and_may_not_change(tmp_path, study_file, tqc):
    scan = 255 * (np.random.default_rng(0).random((16, 6, 10)) < 0.2)
    np.save(tmp_path / "scan.npy", scan)
    command = ["dataset", tmp_path / "out", "--study", study_file, "--engine", "jax"]
    command += ["--images", tmp_path / "scan.npy", "--subvolume", "8,6,5"]
    assert tqc(*command).exit_code == 0
    made = open_dataset(tmp_path / "out")
    assert made.attributes["sources"][3].endswith("scan.npy[8:16,0:6,5:10]")
    assert [phase.labels for phase in made.study.phase] == [(0,), (255,)]
    np.testing.assert_array_equal(made.samples().phase[3], scan[8:, :, 5:] > 0)
    np.save(tmp_path / "scan.npy", scan[::-1])
    assert "differs from sample 0" in tqc(*command).stderr


@pytest.mark.parametrize(
    ("options", "edit", "named"),
    [
        (["--seed", 1], ("", ""), "seed = 0, not 1"),
        (["--engine", "dolfinx"], ("", ""), "engine = 'jax', not 'dolfinx'"),
        (["--fields"], ("", ""), "fields = False"),
        ([], ("500000.0", "400000.0"), "phase[2].youngs_modulus_mpa = 500000.0, not 400000.0"),
        ([], ("[solver]", '[solver]\nprecision = "float64"'), "precision = 'float32'"),
    ],
)
def test_other_settings_are_refused_by_name(copy, study_file, tqc, options, edit, named):
    before = files(copy)
    study_file.write_text(study_file.read_text().replace(*edit))
    result = tqc("dataset", copy, "--study", study_file, "--count", 30, *options)
    assert (result.exit_code, files(copy)) == (2, before)
    assert named in result.stderr


def test_a_second_writer_is_refused(copy, study_file, tqc):
    with exclusive(copy):
        result = tqc("dataset", copy, "--study", study_file, "--count", 30)
    assert (result.exit_code, open_dataset(copy).count) == (2, 24)
    assert "another process is writing" in result.stderr


def test_a_folder_with_something_else_is_refused(tmp_path, study_file, tqc):
    result = tqc("dataset", tmp_path, "--study", study_file)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [study_file])
    assert "something other than a dataset" in result.stderr


@pytest.mark.parametrize(
    "options", [["--count", 0], ["--seed", -1], ["--subvolume", 8], ["--mirror"]]
)
def test_bad_options_write_nothing(tmp_path, tqc, options):
    assert tqc("dataset", tmp_path / "out", *options).exit_code == 2
    assert not (tmp_path / "out").exists()
