"""Digests of the graphs that TensorFlow traces. Two graphs with the same digest compute the same on all inputs."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import func_graph

# These attributes only repeat names, which a refactoring may change.
_NAMING_ATTRIBUTES = ("_class", "_user_specified_name")

# TensorFlow ends the name of each function with a number that counts all that the process has created.
_FUNCTION_NUMBER = re.compile(r"_\d+$")


def watch_graphs() -> list[str]:
    """Returns a list that gains a digest for each function, branch or loop that is traced from now on."""
    digests: list[str] = []
    by_name: dict[str, str] = {}
    trace = func_graph.func_graph_from_py_func

    def trace_and_note(*arguments: Any, **options: Any) -> Any:
        graph = trace(*arguments, **options)
        digests.append(hashlib.sha256(b"\0".join(_pieces(graph, by_name))).hexdigest()[:16])
        by_name[graph.name] = digests[-1]
        return graph

    func_graph.func_graph_from_py_func = trace_and_note
    return digests


def _pieces(graph: Any, digests: Mapping[str, str]) -> Iterator[bytes]:
    """The graph's operations, each named by its place, and then its outputs and the constants that it has captured.

    A branch or a loop's body is named by its digest, which `digests` has under the name of its graph.
    """
    nodes = [operation.node_def for operation in graph.get_operations()]
    places = {node.name: str(place) for place, node in enumerate(nodes)}

    def by_place(tensor: str) -> str:
        return re.sub(r"[^^:]+", lambda name: places[name[0]], tensor, count=1)

    for node in nodes:
        node.name = ""
        inputs = [by_place(each) for each in node.input]
        control_inputs = sorted(each for each in inputs if each.startswith("^"))  # they come last, in any order
        node.input[:] = inputs[: len(inputs) - len(control_inputs)] + control_inputs
        for name in _NAMING_ATTRIBUTES:
            node.attr.pop(name, None)
        for value in node.attr.values():
            for function in [value.func] if value.HasField("func") else value.list.func:
                function.name = digests.get(function.name) or _FUNCTION_NUMBER.sub("", function.name)
        yield node.SerializeToString(deterministic=True)
    yield from (by_place(each.name).encode() for each in graph.outputs)
    for captured in graph.external_captures:
        if hasattr(captured, "numpy") and captured.dtype not in (tf.resource, tf.variant):
            yield tf.make_tensor_proto(captured.numpy()).SerializeToString()
