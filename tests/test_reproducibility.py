import numpy as np

import tqc_jax


def test_a_short_seeded_cnn1_run_repeats_its_published_history(published, tmp_path):
    """The record is that of `tqc train cnn1 DATASET --train-size 128 --epochs 2`."""
    run = tqc_jax.train("cnn1", published / "dataset", tmp_path, train_size=128, epochs=2)
    recorded = np.loadtxt(published / "cnn1-short" / "history.csv", delimiter=",", skiprows=1)
    # Round-off differs between processors, and puts the matrix on either side of the PReLU's kink.
    np.testing.assert_allclose(run.history[:, 2:], recorded[:, 2:], rtol=0.01)
