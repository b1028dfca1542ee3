from unittest import mock

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tqc_jax.learning.networks.parallel import batched, batches


@given(st.integers(1, 200), st.integers(1, 40), st.integers(1, 8))
def test_batches_hold_each_row_once_and_are_the_same_on_any_devices(count, size, devices):
    def dealt(devices):
        with mock.patch.object(jax, "local_device_count", return_value=devices):
            rows, weight = batches(np.arange(count)[::-1], size)
        assert rows.shape[1] == devices
        return [batch[real > 0].tolist() for batch, real in zip(rows, weight, strict=True)]

    lengths = [len(batch) for batch in dealt(devices)]
    assert dealt(devices) == dealt(1)
    assert sorted(np.concatenate(dealt(devices))) == list(range(count))
    assert max(lengths) <= min(size, min(lengths) + 1)


def test_batched_keeps_every_sample_in_its_place():
    scaled = batched(lambda factor, batch: {"sum": factor * batch[0] + batch[1]})
    first, second = np.arange(11.0), np.arange(11.0) ** 2
    np.testing.assert_array_equal(scaled(3.0, (first, second), 4)["sum"], 3 * first + second)
