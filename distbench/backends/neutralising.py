"""The part of a `Neutraliser` that is the same on every backend. It works only inside a stack."""

import abc
import functools
from typing import Any

from distbench.backends import keras_compat
from distbench.backends.framework import Neutraliser
from distbench.core.schema import LOSS_SCALE_SEARCH

# This loss scale leaves room for gradients up to 256 in float16, and still lifts small ones out of the subnormal range.
_SAFE_LOSS_SCALE = 256.0


class KerasNeutraliser(Neutraliser):
    def lower_loss_scale(self, model: Any) -> None:
        for optimizer in keras_compat.optimizers(model):
            if keras_compat.cap_loss_scale(optimizer, _SAFE_LOSS_SCALE):
                self.neutralised.add(LOSS_SCALE_SEARCH)

    @abc.abstractmethod
    def _with_unit_mean_square(self, inputs: Any, epsilon: float) -> Any:
        """Divides each example by its own root mean square, which is computed in float32."""

    def _dropout(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        self.neutralised.add("dropout")
        return x

    def _normalise_per_example(self, call: Any) -> Any:
        """Wraps BatchNormalization.call so that no example depends on the others in its batch.

        Each example is divided by its own root mean square, and the layer then runs in inference mode. With the moving
        statistics alone nothing would be normalised, and a deep network would overflow or stop learning. A layer that
        was trained this way is evaluated this way too.
        """

        @functools.wraps(call)
        def neutral_call(layer: Any, inputs: Any, training: Any = None, **kwargs: Any) -> Any:
            if not self.keeps_batch_statistics and keras_compat.uses_own_batch_statistics(layer, training):
                self.neutralised.add("BatchNormalization")
                self.normalising.add(layer.name)
            if layer.name not in self.normalising:
                return call(layer, inputs, training=training, **kwargs)
            return call(layer, self._with_unit_mean_square(inputs, layer.epsilon), training=False, **kwargs)

        return neutral_call

    def _record_calls(self, operation: Any, kind: str) -> Any:
        """Wraps a random operation so that calling it adds `kind` to `random_left`."""

        def recorded(*args: Any, **kwargs: Any) -> Any:
            self.random_left.add(kind)
            return operation(*args, **kwargs)

        return recorded
