"""The rules, on examples worked by hand."""

import numpy as np
import pytest

from hivegate_trainer.federation.rules import RULES, Update
from hivegate_trainer.federation.vectors import pull_towards


def vector(*values):
    return np.array(values, np.float32)


def updates(*values, rows=None, gains=None):
    count = len(values)
    return list(map(Update, map(vector, values), rows or [1] * count, gains or [1.0] * count))


@pytest.mark.parametrize(
    ("rule", "given", "step"),
    [
        ("fedavg", updates(0, 4, rows=[3, 1]), 1),
        ("fedprox", updates(0, 4, rows=[1, 3]), 3),
        ("gain", updates(0, 4, 100, gains=[0.1, 0.3, -1]), 3),
        ("median", updates(0, 1, 1000), 1),
        ("trimmed-mean", updates(-1000, 1, 2, 6, 1000), 3),
        ("trimmed-mean", updates(2, 4), 3),
        ("krum", updates(-1000, 1, 2, 2.5, 1000), 2),
        ("fedavg+", updates(0, 1, 11, rows=[9, 1, 1]), 4),
        ("fedavg", updates(5, 7, rows=[0, 0]), 0),
    ],
)
def test_each_rule_gives_its_step(rule, given, step):
    assert RULES[rule]().aggregate(given) == pytest.approx([step])


@pytest.mark.parametrize("rule", RULES)
def test_one_update_is_its_own_step(rule):
    assert RULES[rule]().aggregate(updates(3)) == pytest.approx([3])


def test_fedavg_plus_starts_from_its_own_weights_and_is_drawn_halfway_to_the_centre():
    start, anchor = RULES["fedavg+"](sigma=1, delta=1).start(vector(0), vector(1))
    assert (start, anchor) == (1, 0.5)
    parameters = {"weights": start - np.float32(0.1 * 2)}
    pull_towards(anchor, parameters, 1)(0.1)
    assert parameters["weights"] == pytest.approx([0.7727], abs=1e-4)


def test_median_plus_keeps_what_lies_beyond_delta():
    rule = RULES["median+"](delta=0.5)
    centre = rule.aggregate(updates(0, 1, 10))
    assert [rule.start(centre, vector(own))[1].item() for own in (0, 1, 10)] == [0.5, 1, 9.5]
    assert RULES["median+"](delta=100).aggregate(updates(0, 1, 11)) == pytest.approx([4])


def test_fedprox_starts_from_the_centre():
    assert RULES["fedprox"]().start(vector(0), vector(1)) == (0, 0)
