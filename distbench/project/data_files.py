"""Finds the data files that a workload's code names, without running it."""

import ast
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from distbench.project.sources import local_modules
from distbench.project.statements import nodes_of
from distbench.system.digests import file_digest

_READING_CALL = re.compile(r"^(load|read)|from(txt|file)$|Dataset$")


_WRITING_CALL = re.compile(r"^(save|write|dump|to_?(csv|file|parquet|pickle))|Checkpoint$|Writer$")

_MODULES_KEPT = 256


def input_digests(file: Path) -> tuple[tuple[str, str], ...]:
    """The path and digest of each data file. A workload that saves anything has none, as it may change them itself."""
    modules = list(local_modules(file))
    if any(_saves_anything(tree) for tree, _ in modules):
        return ()
    paths = {path.absolute() for tree, folder in modules for path in named_files(tree, folder)}
    return tuple((str(path), file_digest(path)) for path in sorted(paths))


@functools.lru_cache(_MODULES_KEPT)
def _saves_anything(tree: ast.Module) -> bool:
    calls = (node.func for node in nodes_of(tree) if isinstance(node, ast.Call))
    return any(_WRITING_CALL.search(ast.unparse(call).rpartition(".")[2]) for call in calls)


def named_files(tree: ast.Module, folder: Path) -> Iterator[Path]:
    """The files named in a call that reads, such as np.load("x.npz"), directly or through a variable.

    Other files that the code names do not count, since one that training writes would change the version each time.
    """
    assigned: dict[str, ast.AST] = {}
    nodes: list[ast.AST] = []
    for node in nodes_of(tree):
        match node:
            case ast.Assign([ast.Name(name)], value):
                assigned[name] = value
            case ast.Call(ast.Name(name) | ast.Attribute(_, name)) if _READING_CALL.search(name):
                nodes.append(node)
    working_folder = Path(os.environ.get("ASV_CONF_DIR", "."))  # asv discovers from a temporary one
    for node in nodes:
        nodes += ast.iter_child_nodes(node)
        match node:
            case ast.Name(name) | ast.Attribute(_, name) if name in assigned:
                nodes.append(assigned.pop(name))
            case ast.Constant(str(text)):
                # Unlike Path.is_file, this takes a text that is too long to be a name.
                yield from filter(os.path.isfile, (folder / text, working_folder / text))
