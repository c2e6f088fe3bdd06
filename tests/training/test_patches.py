"""The patches that save time must leave TensorFlow's behaviour as it is."""

import json
import os
import subprocess

import pytest
from helpers import SOUND

from distbench.stacks.catalogue import Catalogue
from distbench.stacks.install import install

pytestmark = pytest.mark.slow

ITERATORS = """
import gc, json, weakref
import tensorflow as tf
from tensorflow.python.eager import context
from distbench.backends.tensorflow import patches

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
patches.reuse_device_readers()

def distributed(start, dtype=tf.int64):
    dataset = tf.data.Dataset.range(start, start + 8, output_type=dtype).batch(4)
    return strategy.experimental_distribute_dataset(dataset)

def function_count():
    return len(context.context().list_function_names())

iterators = [iter(distributed(0))]
alike = [distributed(10), distributed(20)]
before = function_count()
iterators += map(iter, alike)
traced = function_count() - before
iterators.append(iter(distributed(30, tf.float32)))
batches = [[[part.numpy().tolist() for part in next(each).values] for each in iterators] for _ in range(2)]
resources = [weakref.ref(each._iterators[0]._iterator._multi_device_iterator_resource) for each in iterators]
del iterators
gc.collect()
print(json.dumps({"batches": batches, "traced": traced, "alive": sum(each() is not None for each in resources)}))
"""


def test_iterators_that_share_their_readers_give_their_own_batches_and_are_freed():
    catalogue = Catalogue()
    stack = catalogue.find(SOUND)
    installed = install(stack, catalogue.lock(stack))
    done = subprocess.run(
        [installed.python, "-c", ITERATORS], env=installed.environment(os.environ), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    batches = [[[[n, n + 1], [n + 2, n + 3]] for n in range(first, 40, 10)] for first in (0, 4)]
    assert json.loads(done.stdout) == {"batches": batches, "traced": 0, "alive": 0}
