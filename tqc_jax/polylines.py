"""Thinning a curve of many points to a polygon of few."""

import heapq
from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np

# For two vertices: some points between them, and how far each strays from their chord.
Misses = Callable[[int, int], tuple[np.ndarray, np.ndarray]]


def thinned(misses: Misses, vertices: Iterable[int], count: int, enough: float = 0) -> np.ndarray:
    """The indices of some `vertices`, and of more points up to `count` in all.

    Each new vertex is the point that strays most from the polygon so far (Douglas & Peucker 1973).
    None is added once all stray by less than `enough`.
    """

    def worst(first: int, last: int) -> list[tuple[float, int, int, int]]:
        points, miss = misses(first, last)
        far = len(points) and miss.max() >= enough
        return [(-miss.max(), first, int(points[miss.argmax()]), last)] if far else []

    kept = set(vertices)
    heap = sorted(entry for pair in pairwise(sorted(kept)) for entry in worst(*pair))
    while heap and len(kept) < count:
        _, first, middle, last = heapq.heappop(heap)
        kept.add(middle)
        for entry in worst(first, middle) + worst(middle, last):
            heapq.heappush(heap, entry)
    return np.array(sorted(kept))
