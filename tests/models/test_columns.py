import numpy as np
import pytest

from hivegate_models.columns import Column, encode

COLUMNS = [Column("packets", "packets", 99), Column("answered", "share", 1)]


def test_values_worked_by_hand():
    rows = np.array([[0, 0], [9, 2**0.5 - 1], [99, 1], [3e38, 7]], np.float32)
    np.testing.assert_allclose(encode(rows, COLUMNS), [[0, 0], [0.5, 0.5], [1, 1], [1, 1]], atol=1e-6)


def test_a_strided_view_of_many_rows_follows_the_formula_and_is_left_unchanged():
    table = np.random.default_rng(0).uniform(0, 120, (3000, 5)).astype(np.float32)
    before = table.copy()
    expected = np.minimum(np.log1p(table[::2, 1:3]) / np.log1p([99, 1]), 1)
    np.testing.assert_allclose(encode(table[::2, 1:3], COLUMNS), expected, atol=1e-6)
    np.testing.assert_array_equal(table, before)


def test_rows_of_another_width_are_refused():
    with pytest.raises(ValueError, match="2 columns"):
        encode(np.ones((4, 1), np.float32), COLUMNS)
