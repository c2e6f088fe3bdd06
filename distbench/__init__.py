"""Does this Keras, on TensorFlow or JAX, train my model correctly under my strategy, and how fast?"""

from distbench.core.errors import Skip
from distbench.workload import Workload

__all__ = ["Skip", "Workload"]
__version__ = "0.1.0"
