"""Workloads that no release is to blame for: they have a mistake, or input that distbench cannot take."""

import numpy as np
import tensorflow as tf
from small import Small, blobs

from distbench import Skip


def with_value(value):
    x, y = blobs(64)
    x[40, 1] = value
    return x, y


class _Short(Small):
    epochs = 1

    def hidden(self):
        return []

    def data(self):
        return blobs(64)


class NanInData(_Short):
    def data(self):
        return with_value(np.nan)


class InfinityInValidation(_Short):
    def validation_data(self):
        return with_value(np.inf)


class NoValidation(_Short):
    def validation_batches(self):
        return None


class Uncompiled(_Short):
    def model(self):
        return tf.keras.Sequential()


class UndefinedName(_Short):
    def optimizer(self):
        return optimizer  # noqa: F821


class MissingFile(_Short):
    def data(self):
        return np.load("no-such-file.npy")


class WrongReshape(_Short):
    def data(self):
        return np.zeros(10).reshape(3, 8)


class UndefinedSetting(_Short):
    def optimizer(self):
        return self.solver


class Shouting(_Short):
    def data(self):
        raise Skip("not today\n::error::x\n  ::warning::y ##[error]z")
