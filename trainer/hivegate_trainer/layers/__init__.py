"""Layers in NumPy. Each computes its forward pass and its gradients, and describes its quantised form for export."""

from hivegate_trainer.layers.base import Layer, Mode
from hivegate_trainer.layers.dense import Dense
from hivegate_trainer.layers.noise import Dropout, Noise

__all__ = ["Dense", "Dropout", "Layer", "Mode", "Noise"]
