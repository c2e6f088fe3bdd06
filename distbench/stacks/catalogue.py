"""The known stacks and their locks: those that ship with distbench, and those added on this machine."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from packaging.version import Version

from distbench.core.errors import StackError
from distbench.core.stack_names import (
    FIRST_RELEASE,
    FIXED_TENSORFLOW,
    KERAS,
    TENSORFLOW,
    TF_KERAS,
    Stack,
    name_of,
    order,
    parse_pins,
)
from distbench.stacks import index, locks
from distbench.system.cache import cache_dir
from distbench.system.files import locked, write_atomically
from distbench.system.paths import checkout_dir

SHIPPED = Path(__file__).resolve().parent

Releases = dict[Version, datetime | None]


class Catalogue:
    def __init__(self, shipped: Path = SHIPPED) -> None:
        self._shipped = shipped
        self._local = cache_dir() / "catalogue"
        self._stacks = _read(self._local) | _read(shipped)

    def all(self) -> list[Stack]:
        return sorted(self._stacks.values(), key=lambda stack: order(stack.name))

    def get(self, name: str) -> Stack | None:
        return self._stacks.get(name)

    def track(self, track: str) -> list[Stack]:
        """Oldest first."""
        return [stack for stack in self.all() if stack.track == track]

    def lock(self, stack: Stack) -> locks.Lock:
        for home in (self._shipped, self._local):
            if (path := _lock_path(home, stack)).is_file():
                return locks.read_lock(path)
        raise StackError(f"the lock of {stack.name} is missing; remove {self._local} to resolve it again")

    def add(self, stack: Stack, lock: locks.Lock) -> Stack:
        return self._save(self._local, stack, lock)

    def remember(self, stack: Stack) -> None:
        if _read(self._local).get(stack.name) != stack:
            self._list(self._local, stack)

    def find(self, text: str) -> Stack:
        """The release or pair of releases that `text` names. A new one is looked up, locked and remembered."""
        pins = parse_pins(text)
        if known := self._stacks.get(name_of(pins)):
            return known
        if len(pins) > 1:
            return self._add_keras_2_pair(pins) if TF_KERAS in pins else self._add_pair(pins)
        [(package, version)] = pins.items()
        available = index.releases(package)
        _require(package, version, available)
        stack = self._add_release(self._local, package, version, available[version])
        earlier = {other: date for other, date in available.items() if other < version}
        list(self._add_missing(self._local, package, earlier))  # or a range up to it would have holes
        return stack

    def refresh(self) -> Iterator[Stack | StackError]:
        """Add the index's new releases: to the committed catalogue in a checkout, else to this machine's."""
        for track in (KERAS, TENSORFLOW, TF_KERAS):  # tf-keras builds on the other two
            yield from self._add_missing(self.refresh_home, track, index.releases(track))

    @property
    def refresh_home(self) -> Path:
        return self._shipped if checkout_dir() else self._local

    def _add_missing(self, home: Path, track: str, available: Releases) -> Iterator[Stack | StackError]:
        known = _read(self._shipped) | _read(home)
        for version, date in sorted(available.items()):
            if version.is_prerelease or version < FIRST_RELEASE[track] or name_of({track: version}) in known:
                continue
            try:
                yield self._add_release(home, track, version, date)
            except StackError as error:
                yield error

    def _add_release(self, home: Path, track: str, version: Version, date: datetime | None) -> Stack:
        name = name_of({track: version})
        if track == TF_KERAS:
            on = None if version.is_prerelease else track
            base = self._tensorflow_for(version)
            return self._save_keras_2(home, Stack(name, str(version), base.tensorflow, _stamp(date), on), base)
        if track == KERAS:
            # Keeping the track's other pins leaves Keras as the only thing that changes along it.
            line = self.track(KERAS)
            prefer = self.lock(line[-1]) if line else ()
            tensorflow = str(FIXED_TENSORFLOW)
            wanted = locks.LOCKED.tensorflow(tensorflow)
            lock = locks.resolve(name, locks.LOCKED, tensorflow=wanted, keras=f"{KERAS}=={version}", prefer=prefer)
        elif date is None:
            raise StackError(
                f"the package index gives no upload date for {name}, so the Keras of its day is unknown; "
                f"name one, as in keras==3.10.0,tensorflow=={version}"
            )
        else:
            tensorflow = str(version)
            built = index.releases(locks.LOCKED.distribution).get(version) or date
            wanted = locks.LOCKED.tensorflow(tensorflow)
            lock = locks.resolve(name, locks.LOCKED, tensorflow=wanted, keras=None, as_of=max(date, built))
        keras = locks.pinned(lock, KERAS)
        if keras is None:
            raise StackError(f"{name} does not depend on Keras; name one, as in keras==3.10.0,{name}")
        stack = Stack(name, keras, tensorflow, _stamp(date), None if version.is_prerelease else track)
        return self._save(home, stack, lock)

    def _add_pair(self, pins: dict[str, Version]) -> Stack:
        keras, tensorflow = (self.find(name_of({package: pins[package]})) for package in (KERAS, TENSORFLOW))
        if tensorflow.keras == keras.keras:
            return tensorflow
        stack = Stack(name_of(pins), keras.keras, tensorflow.tensorflow, max(keras.date, tensorflow.date), None)
        lock = locks.resolve(
            stack.name,
            locks.LOCKED,
            tensorflow=locks.LOCKED.tensorflow(stack.tensorflow),
            keras=f"{KERAS}=={stack.keras}",
            prefer=self.lock(tensorflow),
        )
        return self._save(self._local, stack, lock)

    def _tensorflow_for(self, tf_keras: Version) -> Stack:
        """tf-keras X.Y needs TensorFlow X.Y. Where it can, it shares the Keras track's pins."""
        minor = tf_keras.release[:2]
        if minor == FIXED_TENSORFLOW.release[:2]:
            return self.track(KERAS)[-1]
        known = (each for each in self.track(TENSORFLOW) if Version(each.tensorflow).release[:2] == minor)
        return next(known, None) or self.find(f"{TENSORFLOW}=={tf_keras.major}.{tf_keras.minor}")

    def _add_keras_2_pair(self, pins: dict[str, Version]) -> Stack:
        if pins[TF_KERAS].release[:2] != pins[TENSORFLOW].release[:2]:
            raise StackError(f"tf-keras {pins[TF_KERAS]} needs a TensorFlow of the same minor version")
        keras, base = (self.find(name_of({package: pins[package]})) for package in (TF_KERAS, TENSORFLOW))
        if keras.tensorflow == base.tensorflow:
            return keras
        stack = Stack(name_of(pins), keras.keras, base.tensorflow, max(keras.date, base.date), None)
        return self._save_keras_2(self._local, stack, base)

    def _save_keras_2(self, home: Path, stack: Stack, base: Stack) -> Stack:
        return self._save(home, stack, locks.with_keras_2(self.lock(base), stack.keras))

    def _save(self, home: Path, stack: Stack, lock: locks.Lock) -> Stack:
        write_atomically(_lock_path(home, stack), "\n".join(lock) + "\n")
        return self._list(home, stack)

    def _list(self, home: Path, stack: Stack) -> Stack:
        with locked(self._local / "writing"):
            stacks = _read(home) | {stack.name: stack}
            rows = ",\n".join(_row(stacks[name]) for name in sorted(stacks, key=order))
            write_atomically(home / "catalogue.json", f"[\n{rows}\n]\n")
        self._stacks[stack.name] = stack
        return stack


def _read(home: Path) -> dict[str, Stack]:
    path = home / "catalogue.json"
    try:
        return {stack.name: stack for stack in msgspec.json.decode(path.read_bytes(), type=list[Stack])}
    except FileNotFoundError:
        return {}
    except msgspec.DecodeError:
        raise StackError(f"{path} is damaged; restore it, or remove it and run `distbench stacks --refresh`") from None


def _row(stack: Stack) -> str:
    return json.dumps({name: value for name, value in asdict(stack).items() if value is not None or name == "track"})


def _lock_path(home: Path, stack: Stack) -> Path:
    return home / "locks" / f"{stack.name}.txt"


def _stamp(date: datetime | None) -> str:
    return (date or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="seconds")


def _require(package: str, version: Version, available: Releases) -> None:
    if version in available:
        return
    finals = sorted(other for other in available if not other.is_prerelease and other >= FIRST_RELEASE[package])
    nearest = [other for other in finals if other < version][-1:] + [other for other in finals if other > version][:1]
    hint = f"; the nearest: {', '.join(map(str, nearest))}" if nearest else ""
    raise StackError(f"unknown version: the package index has no {package} {version}{hint}")
