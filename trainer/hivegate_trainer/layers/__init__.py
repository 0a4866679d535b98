"""Layers in NumPy. Each computes its forward pass and its gradients, and describes its quantised form for export."""

from hivegate_trainer.layers.base import Layer, Mode
from hivegate_trainer.layers.dense import Dense
from hivegate_trainer.layers.embedding import Embedding
from hivegate_trainer.layers.lstm import Lstm
from hivegate_trainer.layers.noise import Dropout, Noise

__all__ = ["Dense", "Dropout", "Embedding", "Layer", "Lstm", "Mode", "Noise"]
