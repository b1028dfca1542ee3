"""A user's module between our encoding of the cells and a linear layer that gives the targets."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tqc_jax.learning.answers import tables
from tqc_jax.learning.answers.voxels import learned_fields
from tqc_jax.learning.inputs.batch import Batch
from tqc_jax.learning.own.adapter import Adapted, Named, adapt
from tqc_jax.study import Study


class Inputs(NamedTuple):
    phase: Any  # (image, x, y, z), which stays bytes until a batch is encoded
    conditions: Any  # (image, condition)
    orientations: Any  # (image, x, y, z, 9), or (image, x, y, z, 0) without crystals

    @classmethod
    def of(cls, batch: Batch) -> "Inputs":
        g = np.empty((*batch.phase.shape, 0), np.float32)
        if batch.grain is not None:
            g = np.stack(list(batch.by_grain(lambda own, _: own.reshape(-1, 9))))
        return cls(batch.phase.astype(np.uint8), batch.conditions.astype(np.float32), g)

    def channels(self, phases: int) -> Array:
        """(image, x, y, z, channel): each phase's indicator, the conditions, the orientation."""
        shape = (*self.phase.shape, self.conditions.shape[1])
        conditions = jnp.broadcast_to(self.conditions[:, None, None, None], shape)
        indicators = jax.nn.one_hot(self.phase, phases, dtype=jnp.float32)
        return jnp.concatenate([indicators, conditions, self.orientations], -1)


class Network(NamedTuple):
    study: Study
    module: Adapted

    @classmethod
    def of(cls, study: Study, module: Any, inputs: Inputs, seed: int) -> "Network":
        return cls(study, adapt(module, inputs.channels(len(study.phase)), seed))

    def start(self, inputs: Inputs, seed: int) -> dict[str, Named]:
        """The first parameters. The readout is small, so the targets' means are the first guess."""
        own = self.module.params, self.module.statistics
        features, _ = jax.eval_shape(self._features, *own, inputs, None)
        widths = {"table": self.study.load.count * tables.column_count(self.study)}
        if features.ndim == 5:
            widths["fields"] = len(learned_fields(self.study))
        random, count = np.random.default_rng(seed), features.shape[-1]
        readout = {
            name: random.normal(0, 0.1 / count**0.5, (count + 1, width)).astype(np.float32)
            for name, width in widths.items()
        }
        return {"module": self.module.params, "readout": readout}

    def __call__(
        self, params: dict[str, Named], statistics: Named, inputs: Inputs, key: Array | None = None
    ) -> tuple[Named, Named]:
        """The standardised `table` (image, entry) and any `fields`; and the new statistics."""
        features, statistics = self._features(params.get("module", {}), statistics, inputs, key)
        pooled = features.mean((1, 2, 3)) if features.ndim == 5 else features
        given = {"table": pooled, "fields": features}
        # NVIDIA GPUs would otherwise multiply in TF32.
        outputs = {
            name: jnp.matmul(given[name], w[:-1], precision="highest") + w[-1]
            for name, w in params["readout"].items()
        }
        return outputs, statistics

    def _features(
        self, params: Named, statistics: Named, inputs: Inputs, key: Array | None
    ) -> tuple[Array, Named]:
        """The output as (image, x, y, z, feature) if it has the grid, else (image, feature)."""
        x = inputs.channels(len(self.study.phase))
        y, statistics = self.module.apply(params, statistics, x, key)
        kept = x.shape[:4] if y.shape[:4] == x.shape[:4] else x.shape[:1]
        return y.reshape(*kept, -1).astype(jnp.float32), statistics
