"""Adam (Kingma and Ba, 2015) with decoupled weight decay (Loshchilov and Hutter, 2019)."""

from collections.abc import Mapping

import numpy as np

from hivegate_trainer.quantisation import Floats

_BETA1, _BETA2, _EPSILON = 0.9, 0.99, 1e-8
# The moments of a dead unit decay into subnormal numbers, which are slow. They are cleared before they get there.
_CLEAR_EVERY_STEPS, _NEGLIGIBLE = 64, 1e-30


class Adam:
    """Updates `parameters` in place. Matrices decay; biases do not."""

    def __init__(self, parameters: Mapping[str, Floats], weight_decay: float = 0.0) -> None:
        self._parameters = parameters
        self._weight_decay = weight_decay
        self._moments = {name: np.zeros((2, *array.shape), array.dtype) for name, array in parameters.items()}
        self._steps = 0

    def step(self, gradients: Mapping[str, Floats], rate: float) -> None:
        self._steps += 1
        corrected_rate = rate * (1 - _BETA2**self._steps) ** 0.5 / (1 - _BETA1**self._steps)
        for name, parameter in self._parameters.items():
            gradient, moments = gradients[name], self._moments[name]
            mean, square = moments
            mean += (1 - _BETA1) * (gradient - mean)
            square += (1 - _BETA2) * (gradient * gradient - square)
            if parameter.ndim > 1:
                parameter *= 1 - rate * self._weight_decay
            parameter -= corrected_rate * mean / (np.sqrt(square) + _EPSILON)
            if self._steps % _CLEAR_EVERY_STEPS == 0:
                moments[np.abs(moments) < _NEGLIGIBLE] = 0
