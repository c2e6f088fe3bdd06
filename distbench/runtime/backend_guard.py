"""Refuses a workload whose code asks for another backend than the one that the stack has already imported."""

import os
import sys
from pathlib import Path
from types import FrameType
from typing import Any

from distbench.backends import DEFAULT_BACKEND, active_backend, backend_refusal
from distbench.core.errors import WorkloadError
from distbench.project.backend_choice import (
    BACKEND_VARIABLE,
    USERS_BACKEND_VARIABLE,
    BackendChoice,
    Origin,
    chosen_backend,
    configured_backend,
)
from distbench.runtime.process.callers import users_frame
from distbench.runtime.process.file_access import unwatched


class BackendGuard:
    """From its creation on, it watches what this process does with KERAS_BACKEND.

    Every way of setting the variable ends in `os.putenv`, and so does `keras.config.set_backend`.
    """

    def __init__(self) -> None:
        self._backend = active_backend()
        with unwatched():
            is_chosen_by_name = self._backend is not DEFAULT_BACKEND or self._other_configured() is not None
        self._is_unset = not (os.environ.get(USERS_BACKEND_VARIABLE) or is_chosen_by_name)
        """Whether the variable would be unset without distbench. A backend in a stack's name counts as its value."""
        self._refusal: WorkloadError | None = None
        self._putenv = os.putenv
        os.putenv = self._set_variable
        self._hide_own_value()

    def check(self) -> None:
        """Raises a refusal that the workload has swallowed, or one for a keras.json that its KERAS_HOME leads to."""
        if self._refusal:
            raise self._refusal
        with unwatched():
            if self._is_unset and (choice := self._other_configured()):
                raise backend_refusal(choice, self._backend)

    def _other_configured(self) -> BackendChoice | None:
        choice = configured_backend()
        return choice if choice and choice.name != self._backend.name else None

    def _set_variable(self, name: Any, value: Any, /) -> None:
        if os.fsdecode(name) == BACKEND_VARIABLE and value:
            if (asked := os.fsdecode(value)) != self._backend.name:
                frame = users_frame(sys._getframe())
                place = f"{frame.f_code.co_filename}, line {frame.f_lineno}" if frame else "a package that it uses"
                self._refusal = backend_refusal(BackendChoice(asked, Origin.CODE, place), self._backend)
                raise self._refusal
            self._is_unset = False
        self._putenv(name, value)

    def _hide_own_value(self) -> None:
        """Makes code that chooses a backend only if none is set, as `setdefault` does, behave as it does for the user.

        `os.environ["KERAS_BACKEND"]` still gives the stack's backend, since it could otherwise only fail.
        """

        def is_hidden(key: object) -> bool:
            return self._is_unset and key == BACKEND_VARIABLE

        class UsersEnvironment(os._Environ):  # type: ignore[type-arg]
            def __contains__(self, key: object) -> bool:
                return not is_hidden(key) and super().__contains__(key)

            def get(self, key: str, default: Any = None) -> Any:
                return default if is_hidden(key) else super().get(key, default)

            def setdefault(self, key: str, value: Any = None) -> Any:
                if is_hidden(key) and _host_has_seen_default(sys._getframe()):
                    self[key] = self[key]
                return super().setdefault(key, value)  # It asks __contains__.

        os.environ.__class__ = UsersEnvironment


def _host_has_seen_default(frame: FrameType) -> bool:
    """Whether the calling file has a default that the host can read, and so has followed or overruled by a name."""
    if not ((caller := users_frame(frame)) and (file := Path(caller.f_code.co_filename)).is_file()):
        return False
    with unwatched():
        choice = chosen_backend(file.resolve())
    return choice is not None and choice.origin is Origin.DEFAULT_IN_CODE
