"""Works out which of Keras's names a case depends on, from the code that it executed."""

import functools
from collections import defaultdict
from collections.abc import Mapping

from distbench.core.executed_code import ExecutedCode, code_key
from distbench.measure.carrying.outline import Outline, mentions, module_name
from distbench.project.cases import Case
from distbench.project.sources import names_in_code, strings_in_code
from distbench.system.paths import PACKAGE

# A workload with one of these may look any name up, as the sweep of Keras's API does.
_REFLECTION = frozenset({"dir", "vars", "getattr", "getmembers", "eval", "exec", "globals", "import_module"})

_VERSION, _SUBCLASSES = "__version__", "__subclasses__"


@functools.cache
def _names_in_distbench() -> set[str]:
    """What distbench's own code in a stack mentions, apart from what it only reports or looks up in workloads."""
    files = (file for package in ("runtime", "backends") for file in (PACKAGE / package).rglob("*.py"))
    found = mentions(file.read_text(encoding="utf-8") for file in files)
    return (found.anywhere | found.modules) - {_VERSION, _SUBCLASSES, *_REFLECTION}


def names_used_by(case: Case) -> frozenset[str]:
    """The names through which code outside Keras may reach into it for this case.

    A user's workload may use packages that act on Keras's version, so it always depends on that. A probe gives
    `getattr` only its own name or a literal one, so it looks up nothing that it does not mention.
    """
    names = names_in_code(case.file) | strings_in_code(case.file)
    if case.own_file:
        names.add(_VERSION)
    elif case.is_probe:
        names = (names - {"getattr"}) | {case.workload}
    return frozenset(names | _names_in_distbench())


class Usage:
    """The names that executed code mentions, and in turn those that their bindings mention.

    `outlines` has the imported modules by path, and `used` the names that code outside Keras mentions.
    """

    def __init__(self, outlines: Mapping[str, Outline], executed: ExecutedCode, used: frozenset[str]) -> None:
        self.anywhere = set(used)
        self._modules: set[str] = set()
        self._local: dict[str, set[str]] = defaultdict(set)
        self._executed, self._needs_all = executed, not _REFLECTION.isdisjoint(used)
        self.has_subclass_hooks = False
        """Whether defining a class may be enough to put it into a registry."""
        for path, outline in outlines.items():
            self._add(path, outline, outline.effects)
            for name, texts in outline.bodies.items():
                if code_key(path, name) in executed:
                    self.anywhere.add(name.partition(".")[0])
                    self.has_subclass_hooks |= name.endswith("__init_subclass__")
                    self._add(path, outline, texts)
        waiting = {(path, name) for path, outline in outlines.items() for name in outline.bindings}
        while needed := {(path, name) for path, name in waiting if self.needs(path, outlines[path], name)}:
            waiting -= needed
            for path, name in needed:
                outline = outlines[path]
                self._add(path, outline, [*outline.bindings[name], *outline.headers.get(name, ())])
        self.has_subclass_hooks |= _SUBCLASSES in self.anywhere

    def _add(self, path: str, outline: Outline, pieces: list[str]) -> None:
        found = mentions(pieces)
        self._local[path] |= found.local
        self._modules |= found.modules
        self.anywhere |= found.anywhere | (found.local if outline.has_star_import else set())

    def needs(self, path: str, outline: Outline, name: str) -> bool:
        """Whether the case depends on a binding."""
        if self._needs_all or name in self._local[path]:
            return True
        return name in self.anywhere and self._is_visible(path, outline, name)

    def _is_visible(self, path: str, outline: Outline, name: str) -> bool:
        """Whether other modules may use a binding.

        A package passes on all that it imports. A plain module passes on only what it imports from Keras, and only if
        some code imports that name from it, holds the module itself or looks into its globals.
        """
        if path.endswith("__init__.py"):
            return True
        if name in outline.own_imports:
            module = module_name(path)
            is_named = any(each in self.anywhere or each in self._modules for each in (module, f"{module}.{name}"))
            return is_named or "globals" in self._local[path]
        return name not in outline.other_imports

    def may_have_instances(self, path: str, outline: Outline, name: str) -> bool:
        """A class has had no instance if it has an `__init__` of its own, and none of its methods was executed."""
        methods = [each for each in outline.bodies if each.startswith(f"{name}.")]
        return f"{name}.__init__" not in methods or any(code_key(path, each) in self._executed for each in methods)
