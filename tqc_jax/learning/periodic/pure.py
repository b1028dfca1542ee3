"""The exact curves of a cell of one phase, from which the network's correction starts."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fem import load, material
from fem.problem import Problem, cast

Pair = tuple[Array, Array]


def pure_curves(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The driven stress and the plastic work per volume of each phase, both (increment, phase).

    The stress keeps its direction, so the law is scalar: q = M·(e − εₚ). In tension M = E, q = σ
    and e = ε; in shear M = 3μ, q = √3·σ and e = 2ε/√3.
    """
    tables = material.tabulate(problem.materials)
    steps = np.diff(load.strain_path(problem.turning_points, problem.increments), prepend=0)
    shear = load.is_shear(problem.component)
    if shear:
        steps = steps * 2 / math.sqrt(3)
    else:
        moduli = np.array([phase.youngs_modulus for phase in problem.materials])
        tables = tables._replace(shear_modulus=moduli / 3)
    with jax.enable_x64(True):
        q, work = jax.device_get(_follow(cast(tables, np.float64), steps))
    return q / math.sqrt(3) if shear else q, work


@jax.jit
def _follow(tables: material.Tables, steps: Array) -> Pair:
    modulus = 3 * tables.shear_modulus
    phase = jnp.arange(len(modulus))

    def advance(state: Pair, step: Array) -> tuple[Pair, Pair]:
        trial, p = state[0] + modulus * step, state[1]
        Δp = material.radial_return(tables, phase, jnp.abs(trial), p)[0]
        q = trial - jnp.sign(trial) * modulus * Δp
        return (q, p + Δp), (q, material.plastic_work(tables, phase, p + Δp))

    return lax.scan(advance, (0 * modulus, 0 * modulus), steps)[1]
