import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hivegate_trainer import products
from hivegate_trainer.products import halved, product

sizes = st.integers(0, 140)


@settings(max_examples=60, deadline=None)
@given(sizes, sizes, sizes, st.booleans(), st.sampled_from("CF"), st.sampled_from("CF"))
def test_a_product_of_any_shape_and_layout_is_numpys_and_writes_nothing_else(rows, depth, columns, add, first, second):
    rng = np.random.default_rng(0)
    left = rng.normal(size=(rows, depth)).astype(np.float32, order=first)
    right = rng.normal(size=(depth, columns)).astype(np.float32, order=second)
    for factors, error in (((left, right), 1e-4), ((halved(left, 1), halved(right, 0)), 0.25)):
        padded = np.full((rows + 2, columns), 3, np.float32)
        product(*factors, padded[1:-1], add=add)
        np.testing.assert_allclose(padded[1:-1], left @ right + 3 * add, atol=error)
        assert (padded[[0, -1]] == 3).all()


def test_blas_does_the_work_on_other_processors(monkeypatch):
    monkeypatch.setattr(products, "TILED", False)
    monkeypatch.setattr(products, "BFLOAT16", False)
    left, out = np.arange(6, dtype=np.float32).reshape(2, 3), np.ones((2, 2), np.float32)
    assert product(halved(left, 1), halved(left, 1).T, out, add=True).tolist() == [[6, 15], [15, 51]]


def test_factors_that_do_not_fit_are_refused():
    with pytest.raises(ValueError):
        product(np.ones((2, 3), np.float32), np.ones((4, 2), np.float32))
