"""The shape of a measured curve: where it starts anew, fails or necks, its sign and its noise."""

from itertools import pairwise

import numpy as np

YIELD_DROP_STRAIN = 0.01  # plastic: an upper yield point is over by then


def runs(strain: np.ndarray, stress: np.ndarray, time: np.ndarray | None) -> list[slice]:
    """The specimens in a record. One ends where the strain leaps, or the clock is reset."""
    peak = np.abs(stress).max()
    leaps = _leaps(strain, stress)
    if time is not None:
        leaps |= (np.diff(time) < -0.1 * np.nanmax(abs(time))) & (abs(stress[1:]) < 0.1 * peak)
    edges = [0, *(np.flatnonzero(leaps) + 1).tolist(), len(strain)]
    first, *later = (slice(*pair) for pair in pairwise(edges))
    # A later part is a specimen if it is loaded from rest; else the extensometer came off.
    return [first] + [
        part
        for part in later
        if abs(stress[part.start]) < 0.5 * np.abs(stress[part]).max() > 0.1 * peak
    ]


def _leaps(strain: np.ndarray, stress: np.ndarray) -> np.ndarray:
    """The steps in which the strain falls back to its start or beyond, or runs off its scale."""
    step, travelled, load = np.diff(strain), strain[:-1] - strain[0], np.abs(stress)
    size, peak = np.abs(step), load.max()
    back = (step * travelled < -0.8 * travelled**2) & (size > 0.1 * np.ptp(strain))
    # A cycle of few points also goes back in one step, but it takes the stress the other way.
    back &= stress[1:] * np.sign(stress[:-1]) > -0.2 * peak
    off = (size > 0.5 * np.ptp(strain)) & (np.diff(load) < 0.02 * peak) & (abs(travelled) > 0.01)
    was_loaded = np.maximum.accumulate(load)[:-1] > 0.1 * peak
    return (back | off) & was_loaded & (size > 10 * np.quantile(size, 0.75))


def stall(strain: np.ndarray, stress: np.ndarray) -> int | None:
    """The point from which the strain stands still while the load rises, if there is one.

    No specimen does that: the extensometer was removed, or is at the end of its range.
    """
    tolerance = 6 * noise(strain) + 1e-3 * np.ptp(strain)
    load = np.abs(stress)
    starts = []
    for point in (int(np.abs(strain - strain[0]).argmax()), len(strain) - 1):
        moved = np.flatnonzero(np.abs(strain - strain[point]) > tolerance)
        start = moved[moved < point].max(initial=-1) + 1
        end = moved[moved > point].min(initial=len(strain))
        rise = load[start:end].max() - load[start]
        loaded = start > 0 and load[start] > 0.2 * load.max()
        if loaded and end - start > 2 and rise > 0.005 * load.max() + 6 * noise(stress):
            starts.append(int(start))
    return min(starts + ([] if reverses(stress) else _too_stiff(strain, load)), default=None)


def _too_stiff(strain: np.ndarray, load: np.ndarray) -> list[int]:
    """The first point past yield from which a monotonic curve climbs more steeply than its
    elastic part: the extensometer has paused, slipped or is drifting."""
    top, rise = np.maximum.accumulate(load), 0.03 * load.max() + 6 * noise(load)
    low, high = top.searchsorted([0.1 * top[-1], 0.3 * top[-1]])
    reach = np.maximum.accumulate(np.abs(strain[low:] - strain[low]))
    top = top[low:]
    if high == low:
        return []
    compliance = reach[high - low] / (top[high - low] - top[0])
    risen = top.searchsorted(top + rise)
    gain = np.r_[reach, np.inf][risen] - reach
    yielded = reach > 2 * compliance * top + 0.002
    stiff = gain < 0.5 * compliance * rise + 3 * noise(strain)
    return (low + np.flatnonzero(yielded & stiff)[:1]).tolist()


def first_sign(stress: np.ndarray) -> int:
    """The sign of the first loading."""
    return int(np.sign(stress[np.argmax(np.abs(stress) > 0.3 * np.abs(stress).max())]))


def reverses(stress: np.ndarray) -> bool:
    """Whether the stress takes both signs in earnest, and not only in the recoil of a fracture."""
    opposed = -first_sign(stress) * stress > 0.2 * np.abs(stress).max()
    return bool(opposed.mean() > 0.01)


def necking(strain: np.ndarray, load: np.ndarray, plastic_strain: np.ndarray) -> int:
    """The point at which a tensile test starts to neck: that of its greatest load (Considère).

    An upper yield point may be the greatest load. It is no necking if a second summit follows.
    """
    first, past = _summit(strain, load), int(np.argmax(plastic_strain > YIELD_DROP_STRAIN))
    if past > first + 1 and load[past] > 0.5 * load.max():
        second = past + _summit(strain[past:], load[past:])
        if plastic_strain[second] > 3 * YIELD_DROP_STRAIN:
            return second
    return first


def necks(strain: np.ndarray, stress: np.ndarray) -> bool:
    """Whether a tensile curve falls over many points after `necking`, and not only at fracture."""
    if reverses(stress) or first_sign(stress) < 0:
        return False
    after = stress[necking(strain, stress, strain) :]
    falling = ((after > 0.5 * after.max()) & (after < 0.95 * after.max())).sum()
    return bool(falling > max(3, 0.02 * len(stress)))


def _summit(strain: np.ndarray, raw: np.ndarray) -> int:
    """The point at which a noisy load is greatest."""
    padded = np.pad(raw, 1, "edge")
    load = np.median([padded[:-2], raw, padded[2:]], 0)
    held = np.flatnonzero(load >= 0.9 * load.max())[-1] + 1  # Smoothing must not see the fracture.
    along = np.maximum.accumulate(strain[:held])
    reach = 0.03 * abs(along[-1])
    low, high = along.searchsorted(along - reach), along.searchsorted(along + reach, "right")
    total = np.r_[0, load[:held].cumsum()]
    smooth = (total[high] - total[low]) / (high - low)
    # The top is flat and noisy, and a table that ends early errs more than one that ends late.
    scatter = noise(raw[held // 2 : held]) / np.sqrt(np.median(high - low))
    return int(np.flatnonzero(smooth >= 0.999 * smooth.max() - 2 * scatter)[-1])


def noise(values: np.ndarray) -> float:
    """The standard deviation of white noise on a smooth signal."""
    return float(np.median(np.abs(np.diff(values, 2)))) / 1.65 if len(values) > 2 else 0.0
