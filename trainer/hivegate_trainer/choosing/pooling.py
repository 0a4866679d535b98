"""Federated forests: each site grows trees on its own rows, and the trees are pooled. No row leaves its site."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from hivegate_trainer.choosing.forests import MAX_LEAVES, as_tree, voting
from hivegate_trainer.choosing.task import Task
from hivegate_trainer.export.trees import Trees


class Forest:
    """One site's trees."""

    def __init__(self, task: Task, trees: int) -> None:
        forest = RandomForestClassifier(trees, criterion="entropy", max_leaf_nodes=MAX_LEAVES, random_state=task.seed)
        self.estimators: list[Any] = forest.fit(task.inputs, task.labels).estimators_
        self.alone = voting(self.estimators, forest.classes_, task.classes)


def pooled(forests: Sequence[Forest]) -> Trees:
    """One exchange. Every tree votes as it did at home, also on traffic that its site has never seen."""
    trees = [tree._replace(values=tree.values / len(forests)) for forest in forests for tree in forest.alone.trees]
    return Trees(trees, forests[0].alone.start, boosted=False)


def recounted(forests: Sequence[Forest], sites: Sequence[Task]) -> Trees:
    """A second exchange: each site counts its rows by class in every leaf of the pool, and the sums are the votes.

    So a tree learns of classes that its own site lacks, and where it cannot tell them apart its vote is split.
    """
    estimators, classes = [each for forest in forests for each in forest.estimators], sites[0].classes
    trees = []
    for estimator in estimators:
        counts = np.zeros((estimator.tree_.node_count, classes))
        for site in sites:
            np.add.at(counts, (estimator.apply(site.inputs), site.labels), 1)
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        trees.append(as_tree(estimator, shares / len(estimators)))
    return Trees(trees, np.zeros(classes), boosted=False)
