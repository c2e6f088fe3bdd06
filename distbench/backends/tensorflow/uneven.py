"""Converts ragged and sparse tensors to arrays with one `UnevenRow` for each example, and back."""

from typing import Any

import numpy as np
import tensorflow as tf

from distbench.backends.arrays import UnevenRow, uneven_kind


def to_array(tensor: Any) -> Any:
    if hasattr(tensor, "tocoo"):  # a matrix of SciPy
        matrix = tensor.tocoo()
        tensor = tf.SparseTensor(np.stack([matrix.row, matrix.col], axis=1), matrix.data, matrix.shape)
    if isinstance(tensor, tf.RaggedTensor):
        shape = (None,) * tensor.ragged_rank + tuple(tensor.flat_values.shape[1:])
        rows = [UnevenRow(tensor.dtype.name, shape, each) for each in tensor.to_list()]
    elif isinstance(tensor, tf.SparseTensor):
        count, *sizes = tensor.dense_shape.numpy().tolist()
        rows = [UnevenRow(tensor.dtype.name, tuple(sizes), [], []) for _ in range(count)]
        for (row, *index), value in zip(tensor.indices.numpy().tolist(), tensor.values.numpy().tolist(), strict=True):
            rows[row].values.append(value)
            rows[row].indices.append(index)
    else:
        return np.asarray(tensor)
    return np.fromiter(rows, object, len(rows))


def to_tensor(array: Any) -> Any:
    if not (kind := uneven_kind(array)):
        return array
    first = array[0]
    if kind == "ragged":
        rank = first.shape.count(None)
        return tf.ragged.constant([each.values for each in array], first.dtype, rank, first.shape[rank:])
    indices = [[number, *index] for number, each in enumerate(array) for index in each.indices]
    values = tf.constant([value for each in array for value in each.values], first.dtype)
    shape = [len(array), *np.max([each.shape for each in array], axis=0).astype(int)]
    return tf.SparseTensor(np.reshape(np.array(indices, "int64"), (-1, len(shape))), values, shape)


def spec_of(*arrays: Any) -> Any:
    """The spec of one input, given its array in each batch. A dimension that varies is left unknown."""
    kind, first = uneven_kind(arrays[0]), arrays[0]
    shapes = [row.shape for array in arrays for row in array] if kind else [array.shape[1:] for array in arrays]
    shape = [None, *(each[0] if len(set(each)) == 1 else None for each in zip(*shapes, strict=True))]
    if kind == "ragged":
        return tf.RaggedTensorSpec(shape, first[0].dtype, first[0].shape.count(None))
    if kind == "sparse":
        return tf.SparseTensorSpec(shape, first[0].dtype)
    return tf.TensorSpec(shape, tf.string if first.dtype == object or first.dtype.kind in "SU" else first.dtype)


def dense(tensor: Any) -> Any:
    """The tensor with zeros in the places that it lacks."""
    if isinstance(tensor, tf.SparseTensor):
        return tf.sparse.to_dense(tensor, validate_indices=False)
    return tensor.to_tensor() if isinstance(tensor, tf.RaggedTensor) else tensor
