"""The connected regions of a periodic image."""

import numpy as np


def periodic_regions(mask: np.ndarray) -> np.ndarray:
    """Number from 0 the regions of a mask whose voxels share faces, also across the cell's faces.

    Voxels outside the mask get −1.
    """
    from scipy import ndimage, sparse

    labels, count = ndimage.label(mask)
    pairs = np.hstack([np.moveaxis(labels, axis, 0)[[0, -1]].reshape(2, -1) for axis in range(3)])
    pairs = pairs[:, pairs.all(0)] - 1
    links = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (count, count))
    return np.append(np.int32(-1), sparse.csgraph.connected_components(links)[1])[labels]
