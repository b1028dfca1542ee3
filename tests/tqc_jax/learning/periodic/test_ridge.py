import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeCV

from tqc_jax.learning.periodic.ridge import PENALTIES, fit_ridge


@pytest.mark.parametrize("count", [8, 60])
def test_fit_and_distance_are_the_textbook_ones(count):
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(count, 12)) * np.arange(1, 13), rng.normal(size=(5, 12))
    y = x @ rng.normal(size=(12, 3)) + 5 * rng.normal(size=(count, 3))
    weight = rng.dirichlet(np.full(count, 5))
    ridge = fit_ridge(x, y, weight, y)
    scores, distance = ridge.whiten(new)

    x, new = ((values - ridge.centre) / ridge.scale for values in (x, new))
    assert ridge.penalty == RidgeCV(PENALTIES).fit(x, y, weight).alpha_
    plain = Ridge(float(ridge.penalty)).fit(x, y, weight)
    np.testing.assert_allclose(ridge.predict(scores), plain.predict(new), rtol=1e-6)
    covariance = x.T * weight @ x + ridge.penalty * np.eye(12)
    np.testing.assert_allclose(distance**2, np.diag(new @ np.linalg.solve(covariance, new.T)), 1e-5)
