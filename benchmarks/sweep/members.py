"""Lists Keras's API by inspection, and gives each class the arguments that the tables hold."""

import functools
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np

from . import layer_table, tables
from .table import DEFAULT, Arguments, Code, Table, look_up, matches

TABLES = {
    "losses": tables.LOSSES,
    "metrics": tables.METRICS,
    "optimizers": tables.OPTIMIZERS,
    "schedules": tables.SCHEDULES,
    "regularizers": tables.REGULARIZERS,
    "constraints": tables.CONSTRAINTS,
    "callbacks": tables.CALLBACKS,
    "layers": layer_table.LAYERS,
}


@dataclass(frozen=True, eq=False)
class Member:
    """One of Keras's classes, with values for its arguments."""

    module: str
    name: str
    arguments: Arguments
    takes: Any
    """For a loss or a metric, the kind of its targets. For a layer, the shape of one example."""

    @property
    def label(self) -> str:
        """How findings name it, such as "Huber(delta=0.3)"."""
        return f"{self.name}({', '.join(f'{name}={value!r}' for name, value in self.arguments.items())})"

    @property
    def source(self) -> str:
        """An expression that creates it. A recurrent cell comes inside the layer that runs it."""
        source = f"keras.{self.module}.{self.label}"
        return f"keras.layers.RNN({source}, unroll=True)" if matches("*Cell *Cells", self.name) else source

    @property
    def call(self) -> str:
        """For a layer, the source of the arguments with which it is called, given the tensors `x` and `other`."""
        if matches(layer_table.TAKES_A_LIST, self.name):
            return "[x, other]"
        return "x, other" if matches(layer_table.TAKES_QUERY_AND_VALUE, self.name) else "x"

    @property
    def is_random(self) -> bool:
        return matches(f"{layer_table.NOISE} {layer_table.AUGMENTATION}", self.name) or "dropout" in self.arguments

    @property
    def couples_examples(self) -> bool:
        """Whether an example's result depends on the rest of its batch, so that replicas differ by design."""
        if self.name == "BatchNormalization":
            return not self.arguments.get("synchronized")
        if self.name in ("Dice", "Tversky"):
            return "axis" not in self.arguments
        return self.name == "Circle" or "stateful" in self.arguments

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return _parameters(getattr(_module(self.module), self.name))

    def having(self, **arguments: Any) -> "Member":
        return replace(self, arguments=self.arguments | arguments)

    def build(self, **names: Any) -> Any:
        return eval(self.source, {"keras": keras, "np": np} | names)


@functools.cache
def members(family: str) -> tuple[Member, ...]:
    """The members of one of TABLES that this Keras has, without the arguments that it lacks."""
    table, found = TABLES[family], {}
    for name, parameters in _classes(table):
        takes, reason = look_up(table.takes, name), look_up(table.left_out, name)
        if takes is None or reason:
            continue
        for variant in look_up(table.variants, name) or [{}]:
            values = table.values | variant
            arguments = {each: values[each] for each in parameters if values.get(each, DEFAULT) is not DEFAULT}
            if all(key in arguments or each.default is not each.empty for key, each in parameters.items()):
                member = Member(table.module, name, arguments, takes)
                found[member.label] = member
    return tuple(found.values())


def first_members(among: Sequence[Member]) -> list[Member]:
    """The first member of each class."""
    return list(reversed({each.name: each for each in reversed(among)}.values()))


def unswept(family: str) -> list[str]:
    """The classes and arguments that this Keras has, and that are neither swept nor left out with a reason."""
    table, missing = TABLES[family], []
    for name, parameters in _classes(table):
        own = [each.arguments for each in members(family) if each.name == name]
        if not own:
            missing += [] if look_up(table.left_out, name) else [name]
            continue
        for argument, parameter in parameters.items():
            varied = any(_differs(each[argument], parameter.default) for each in own if argument in each)
            reason = look_up(table.left_out, f"{name}.{argument}")
            if not (varied or reason or any(matches(each, argument) for each in table.options)):
                missing.append(f"{name}.{argument}")
    return missing


def _differs(value: Any, default: Any) -> bool:
    return isinstance(value, Code) or bool(value != default)


def _module(path: str) -> Any:
    return functools.reduce(getattr, path.split("."), keras)


def _classes(table: Table) -> Iterator[tuple[str, dict[str, inspect.Parameter]]]:
    """Each class with its parameters, once, though it may have several public names."""
    module = _module(table.module)
    base, names = getattr(module, table.base), {}
    for name in dir(module):
        value = getattr(module, name)
        if inspect.isclass(value) and issubclass(value, base) and value is not base and name[0].isupper():
            names[value] = value.__name__ if hasattr(module, value.__name__) else name
    for value, name in sorted(names.items(), key=lambda item: item[1]):
        yield name, _parameters(value)


def _parameters(cls: type) -> dict[str, inspect.Parameter]:
    _, *parameters = inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
    return {each.name: each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}
