"""Fitting Young's modulus and a hardening table to a noisy curve of true stress and strain."""

import numpy as np
from scipy import optimize, stats

from tqc_jax.errors import InputError
from tqc_jax.materials.curve import YIELD_DROP_STRAIN, necking
from tqc_jax.materials.table import Table, check_hardening

PROOF_STRAIN = 0.002
_MAX_ROWS = 20
_TOLERANCE = 0.003  # of the stress: a table that is this close needs no further row


def response(table: np.ndarray, modulus: float, strain: np.ndarray) -> np.ndarray:
    """The stress of a table (row, 2) at a material point in monotonic tension."""
    stress, plastic = table.T
    return np.interp(strain, np.r_[0, plastic + stress / modulus], np.r_[0, stress])


def elastic_line(
    strain: np.ndarray, stress: np.ndarray, given: float | None = None
) -> tuple[float, float]:
    """Young's modulus, and the strain at which its line meets zero stress: the grips' slack.

    The line is fitted between 15 and 60 % of the proof stress, which in turn depends on the line.
    """
    if given is not None and not 0 < given < np.inf:
        raise InputError(f"Young's modulus must be positive, not {given:g}")
    loaded = int(np.argmax(stress > 0.03 * stress.max()))
    compliance, slack = 0.0, strain[loaded]
    for _ in range(8):
        yielded = (strain - slack - compliance * stress > PROOF_STRAIN)[loaded + 1 :]
        end = loaded + 1 + int(yielded.argmax()) if yielded.any() else len(strain)
        share = stress[:end] / stress[:end].max()
        window = np.flatnonzero((share > 0.15) & (share < 0.6))
        if sparse := len(window) < 4:
            window = np.arange(max(loaded - 1, 0), window.max(initial=loaded) + 1)
        x, y = stress[window], strain[window]
        compliance, slack = x @ y / (x @ x), 0.0
        if np.ptp(x) and np.ptp(y):
            line = stats.linregress(x, y)
            # Through the origin, unless the points clearly pass it by.
            if (sparse and len(x) == 2) or abs(line.intercept) > 3 * line.intercept_stderr:
                compliance, slack = line.slope, line.intercept
    if given is not None:
        if not sparse and not 0.5 < given * compliance < 2 and compliance > 0:
            raise InputError(
                f"the curve's elastic slope is {1 / compliance:.4g} MPa, far from the modulus "
                f"{given:g}; check the strain's unit, or leave out --youngs-modulus if the strain "
                "is the crosshead's"
            )
        return given, float(np.mean(y - x / given)) if slack else 0.0
    if compliance < 1 / 2e6:
        raise InputError("the curve has no elastic part to measure; give --youngs-modulus")
    if compliance * stress[:end].max() > 0.05:
        raise InputError(
            f"the elastic slope is only {1 / compliance:.4g} MPa; if the strain is in percent, "
            "give --strain-unit %, and if the slope is right, give it as --youngs-modulus"
        )
    return float(f"{1 / compliance:.5g}"), float(slack)


def fit_table(
    strain: np.ndarray, stress: np.ndarray, modulus: float, necks: bool = True
) -> tuple[Table, np.ndarray]:
    """A rising table, and the mask of the points behind it.

    They run from yield to the greatest load, σ·exp(−ε) at constant volume; or, in a test that
    does not neck, to the greatest stress.
    """
    load = stress * np.exp(-strain) if necks else stress
    plastic = strain - stress / modulus
    count = necking(strain, load, plastic) + 1
    plastic = plastic[:count]
    proof = np.argmax(plastic >= min(PROOF_STRAIN, plastic.max()))
    elastic = stress[proof] / modulus
    if plastic.max() < 0.1 * elastic:
        raise InputError("the curve ends, or its load falls, before it clearly yields")
    reloading = strain < np.maximum.accumulate(strain) - 0.1 * elastic
    used = (np.arange(len(strain)) < count) & ~reloading & (strain > 0.4 * elastic) & (stress > 0)

    # Means over bins that widen away from yield: the knee counts as much as the long tail,
    # however the machine spaced its readings.
    position = 20 * np.log(strain[used] / elastic) + 100 * strain[used] / strain[used].max()
    _, bins, counts = np.unique(np.floor(position), return_inverse=True, return_counts=True)
    x, y = (np.bincount(bins, values[used]) / counts for values in (strain, stress))
    y = _levelled(x, y, modulus)
    table = _grown(x, y, modulus, np.array([[stress[proof], 0], [y[-1], plastic.max()]]))
    rows = tuple((float(f"{s:.6g}"), float(f"{p:.6g}")) for s, p in table)
    return check_hardening(rows), used & (strain >= table[0, 0] / modulus)


def _levelled(x: np.ndarray, y: np.ndarray, modulus: float) -> np.ndarray:
    """The stress with an upper yield point, and the plateau after it, at one level of equal work.

    The narrow peak fills many bins, so it would lift the plateau and pass for noise.
    """
    if len(x) < 2:
        return y
    plastic, width = x - y / modulus, np.gradient(x)
    flow = np.gradient(plastic).clip(1e-3 * width, width)
    rising = optimize.isotonic_regression(y, weights=flow).x
    level = rising[plastic < YIELD_DROP_STRAIN].max(initial=0)
    return np.where(rising <= level, rising, y)


def _grown(x: np.ndarray, y: np.ndarray, modulus: float, table: np.ndarray) -> np.ndarray:
    """Add rows where the misfit is worst, while they explain more than noise (Schwarz's BIC)."""
    tried: list[tuple[float, np.ndarray]] = []
    while True:
        table = _refined(x, y, modulus, table)
        misfit = response(table, modulus, x) / y - 1
        score = len(x) * np.log(misfit @ misfit + 1e-12) + table.size * np.log(len(x))
        tried.append((score, table))
        best = min(range(len(tried)), key=lambda at: tried[at][0])
        if np.abs(misfit).max() < _TOLERANCE:
            return table
        if len(table) >= min(_MAX_ROWS, len(x)) or len(tried) - best > 4:
            return tried[best][1]
        stress, plastic = table.T
        knots = plastic + stress / modulus
        # The new row goes where moving the polyline, between the rows around it, gains the most.
        inside = x[(x > knots[0]) & (x < knots[-1]) & ~np.isin(x, knots)]
        places = np.r_[inside, (knots[0] + knots[1]) / 2]
        after = knots.searchsorted(places).tolist()
        hats = np.array(
            [
                np.interp(x, [knots[i - 1], place, knots[i]], [0, 1, 0])
                for i, place in zip(after, places, strict=True)
            ]
        )
        new = np.argmax((hats @ misfit) ** 2 / ((hats**2).sum(1) + 1e-12))
        row = [np.interp(places[new], knots, column) for column in table.T]
        table = np.insert(table, after[new], row, axis=0)


def _refined(x: np.ndarray, y: np.ndarray, modulus: float, table: np.ndarray) -> np.ndarray:
    """The least-squares table near a given one. Stress and plastic strain rise by bounded steps."""
    rows, peak, last = len(table), y.max(), table[-1, 1]

    def build(steps: np.ndarray) -> np.ndarray:
        plastic = np.r_[0, np.exp(steps[rows:]).cumsum()]
        return np.c_[peak * steps[:rows].cumsum(), last * plastic / plastic[-1]]

    start = np.r_[np.diff(table[:, 0], prepend=0) / peak, np.log(np.diff(table[:, 1]) / last)]
    low, high = np.repeat([[2e-5, -10], [2, 0]], [rows, rows - 1], axis=1)
    solution = optimize.least_squares(
        lambda steps: response(build(steps), modulus, x) / y - 1,
        start.clip(low, high),
        bounds=(low, high),
        x_scale=np.repeat([0.02, 1], [rows, rows - 1]),
        ftol=1e-3,
        max_nfev=30,
    )
    return build(solution.x)
