"""The figures of docs/fields.md: a command for each.

Each prints its results and writes them to experiments/published/field.
"""

import tempfile
from typing import Any

import click
import flax.linen as nn
import jax
import jax.numpy as jnp
from measuring import group, measure, packaged_again, prediction_ms

import tqc_jax
from tqc_jax.learning.answers.voxels import field_errors

main = group("field", __doc__)


class UNet(nn.Module):
    """A periodic U-Net of three levels. Like any module of one's own, it needs nothing of ours."""

    width: int = 8

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def block(x: jax.Array, level: int) -> jax.Array:
            # A periodic 3³ convolution as one product: on a CPU, far faster than `nn.Conv`.
            for axis in (1, 2, 3):
                x = jnp.concatenate([jnp.roll(x, shift, axis) for shift in (-1, 0, 1)], -1)
            return nn.silu(nn.Dense(self.width << level)(x))

        skipped = []
        for level in range(2):
            skipped.append(block(x, level))
            even = jnp.pad(
                skipped[-1], [(0, 0), *((0, n % 2) for n in x.shape[1:4]), (0, 0)], "wrap"
            )
            x = nn.avg_pool(even, (2, 2, 2), (2, 2, 2))
        x = block(block(x, 2), 2)
        for level, fine in reversed(list(enumerate(skipped))):
            x = nn.Dense(fine.shape[-1])(x).repeat(2, 1).repeat(2, 2).repeat(2, 3)
            x = block(fine + x[:, *map(slice, fine.shape[1:4])], level)
        return x


@main.command()
@click.argument("dataset")
def package(dataset: str) -> dict[str, Any]:
    """Train the packaged model, in place of the present one."""
    run, cpu_seconds = packaged_again("field", dataset)
    return {"cpu_seconds": cpu_seconds, "samples": run.metrics["samples"], **run.metrics["test"]}


@main.command()
@click.argument("dataset")
def fresh(dataset: str) -> dict[str, Any]:
    """The packaged model's errors on a dataset of another seed."""
    surrogate, samples = tqc_jax.load_surrogate("field"), tqc_jax.open_dataset(dataset).samples()
    return measure(surrogate, samples) | field_errors(surrogate.bare, samples)


@main.command()
@click.argument("dataset")
@click.option("--epochs", default=100)
def unet(dataset: str, epochs: int) -> dict[str, Any]:
    """A U-Net on the same split."""
    with tempfile.TemporaryDirectory() as folder:
        run = tqc_jax.train(
            UNet(), dataset, folder, epochs=epochs, batch_size=2, learning_rate=3e-3
        )
        return {"epochs": epochs, "seconds": run.metrics["seconds"], **run.metrics["test"]}


@main.command()
def speed() -> dict[str, float]:
    """The CPU time to predict an RVE, alone and in a batch. Pin it to one core."""
    return prediction_ms("field", 64)


if __name__ == "__main__":
    main()
