"""The known stacks and their locks: those that ship with distbench, and those added on this machine."""

import functools
import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from packaging.version import Version

from distbench.core.errors import StackError
from distbench.core.stack_names import (
    FIRST_RELEASE,
    FIXED_FRAMEWORK,
    FIXED_TENSORFLOW,
    JAX,
    KERAS,
    KERAS_ON_JAX,
    ON_JAX,
    TENSORFLOW,
    TF_KERAS,
    Stack,
    backend_name,
    name_of,
    order,
    parse_pins,
    track_of,
)
from distbench.stacks import index, locks
from distbench.system.cache import cache_dir
from distbench.system.files import locked, write_atomically
from distbench.system.paths import checkout_dir

SHIPPED = Path(__file__).resolve().parent

# jaxlib and the plugins may be uploaded a little after JAX itself.
_JAX_UPLOAD_TIME = timedelta(days=1)

Releases = dict[Version, datetime | None]
"""The upload time of each version of a package, or None where the package index gives none."""


class Catalogue:
    """The shipped catalogue and this machine's own, read as one. The shipped entry wins where both have a stack.

    Each is a folder with a catalogue.json that lists its stacks, and a locks/ folder with a file for each.
    """

    def __init__(self, shipped: Path = SHIPPED) -> None:
        self._shipped = shipped
        self._local = cache_dir() / "catalogue"
        self._stacks = _read_stacks(self._local) | _read_stacks(shipped)

    def all(self) -> list[Stack]:
        return sorted(self._stacks.values(), key=lambda stack: order(stack.name))

    def get(self, name: str) -> Stack | None:
        return self._stacks.get(name)

    def track(self, track: str) -> list[Stack]:
        """The stacks of a track, oldest first."""
        return [stack for stack in self.all() if stack.track == track]

    def lock(self, stack: Stack) -> locks.Lock:
        for folder in (self._shipped, self._local):
            if (path := _lock_path(folder, stack)).is_file():
                return locks.read_lock(path)
        raise StackError(f"the lock of {stack.name} is missing; remove {self._local} to resolve it again")

    def add(self, stack: Stack, lock: locks.Lock) -> Stack:
        """Stores a stack and its lock in this machine's catalogue."""
        return self._save(self._local, stack, lock)

    def remember(self, stack: Stack) -> None:
        """Lists a stack in this machine's catalogue, without storing a lock for it."""
        if _read_stacks(self._local).get(stack.name) != stack:
            self._write_entry(self._local, stack)

    def find(self, text: str) -> Stack:
        """The release or pair of releases that `text` names.

        One that is not in the catalogue is looked up on the package index, locked and added.
        """
        pins = parse_pins(text)
        if known := self._stacks.get(name_of(pins)):
            return known
        track = track_of(name_of(pins))
        if len(pins) > 1 and track != KERAS_ON_JAX:
            return self._add_keras_2_pair(pins) if TF_KERAS in pins else self._add_pair(pins)
        package = next(each for each in (KERAS, *pins) if each in pins)
        track, version = KERAS_ON_JAX if len(pins) > 1 else package, pins[package]
        available = index.releases(package)
        _require_on_index(package, version, available)
        stack = self._add_release(self._local, track, version, available[version])
        earlier = {other: date for other, date in available.items() if other < version}
        # The earlier releases are added too, or a range that ends at this one would have gaps.
        list(self._add_missing(self._local, track, earlier))
        return stack

    def refresh(self) -> Iterator[Stack | StackError]:
        """Adds the package index's new releases, and yields each one's stack or the error that prevented adding it."""
        for track in (KERAS, TENSORFLOW, TF_KERAS, KERAS_ON_JAX, JAX):  # A track's locks may build on an earlier one's.
            yield from self._add_missing(self.refresh_home, track, index.releases(track.removesuffix(ON_JAX)))

    @property
    def refresh_home(self) -> Path:
        """Where `refresh` writes: the shipped catalogue in a checkout of distbench, and otherwise this machine's."""
        return self._shipped if checkout_dir() else self._local

    def _add_missing(self, folder: Path, track: str, available: Releases) -> Iterator[Stack | StackError]:
        known = _read_stacks(self._shipped) | _read_stacks(folder)
        first = FIRST_RELEASE[track.removesuffix(ON_JAX)]
        for version, date in sorted(available.items()):
            if version.is_prerelease or version < first or _name_on(track, version) in known:
                continue
            try:
                yield self._add_release(folder, track, version, date)
            except StackError as error:
                yield error

    def _add_release(self, folder: Path, track: str, version: Version, date: datetime | None) -> Stack:
        """Resolves the lock of one release, and saves the stack in the catalogue at `folder`."""
        name, backend = _name_on(track, version), backend_name(track)
        if track == TF_KERAS:
            on_track = None if version.is_prerelease else track
            base = self._tensorflow_for(version)
            return self._save_keras_2(
                folder, Stack(name, str(version), base.tensorflow, _timestamp(date), on_track), base
            )
        follows_keras = track in (KERAS, KERAS_ON_JAX)
        framework = str(FIXED_FRAMEWORK[backend] if follows_keras else version)
        target = locks.catalogue_target(backend, framework)
        resolve = functools.partial(locks.resolve, name, target, framework=target.framework(framework))
        if follows_keras:
            # Keeping the track's other pins leaves Keras as the only thing that changes along it.
            earlier = self.track(track) or self.track(KERAS)
            lock = resolve(keras=f"{KERAS}=={version}", prefer=self.lock(earlier[-1]) if earlier else ())
        elif date is None:
            raise StackError(
                f"the package index gives no upload date for {name}, so the Keras of its day is unknown; "
                f"name one, as in keras==3.10.0,{track}=={version}"
            )
        elif track == JAX:
            release, released = _keras_after(date)
            lock = resolve(keras=f"{KERAS}=={release}", as_of=max(date, released) + _JAX_UPLOAD_TIME)
        else:
            lock = resolve(keras=None, as_of=max(date, index.releases(target.distribution).get(version) or date))
        keras = locks.pinned(lock, KERAS)
        if keras is None:
            raise StackError(f"{name} does not depend on Keras; name one, as in keras==3.10.0,{name}")
        stack = Stack.of(name, keras, framework, _timestamp(date), None if version.is_prerelease else track)
        return self._save(folder, stack, lock)

    def _add_pair(self, pins: dict[str, Version]) -> Stack:
        """Adds a stack that names both a Keras 3 release and a release of a framework."""
        backend = backend_name(name_of(pins))
        keras, base = (self.find(name_of({package: pins[package]})) for package in (KERAS, backend))
        if base.keras == keras.keras:
            return base
        stack = Stack.of(name_of(pins), keras.keras, base.framework, max(keras.date, base.date), None)
        target = locks.catalogue_target(backend, base.framework)
        lock = locks.resolve(
            stack.name,
            target,
            framework=target.framework(base.framework),
            keras=f"{KERAS}=={stack.keras}",
            prefer=self.lock(base),
        )
        return self._save(self._local, stack, lock)

    def _tensorflow_for(self, tf_keras: Version) -> Stack:
        """The stack to which a tf-keras release is added. tf-keras X.Y needs TensorFlow X.Y.

        Where the Keras track has that TensorFlow, its newest stack is used, so that both share their pins.
        """
        minor = tf_keras.release[:2]
        if minor == FIXED_TENSORFLOW.release[:2]:
            return self.track(KERAS)[-1]
        known = (each for each in self.track(TENSORFLOW) if Version(each.tensorflow).release[:2] == minor)
        return next(known, None) or self.find(f"{TENSORFLOW}=={tf_keras.major}.{tf_keras.minor}")

    def _add_keras_2_pair(self, pins: dict[str, Version]) -> Stack:
        """Adds a stack that names both a tf-keras release and a TensorFlow release."""
        if pins[TF_KERAS].release[:2] != pins[TENSORFLOW].release[:2]:
            raise StackError(f"tf-keras {pins[TF_KERAS]} needs a TensorFlow of the same minor version")
        keras, base = (self.find(name_of({package: pins[package]})) for package in (TF_KERAS, TENSORFLOW))
        if keras.tensorflow == base.tensorflow:
            return keras
        stack = Stack(name_of(pins), keras.keras, base.tensorflow, max(keras.date, base.date), None)
        return self._save_keras_2(self._local, stack, base)

    def _save_keras_2(self, folder: Path, stack: Stack, base: Stack) -> Stack:
        return self._save(folder, stack, locks.with_keras_2(self.lock(base), stack.keras))

    def _save(self, folder: Path, stack: Stack, lock: locks.Lock) -> Stack:
        write_atomically(_lock_path(folder, stack), "\n".join(lock) + "\n")
        return self._write_entry(folder, stack)

    def _write_entry(self, folder: Path, stack: Stack) -> Stack:
        with locked(self._local / "writing"):
            stacks = _read_stacks(folder) | {stack.name: stack}
            rows = ",\n".join(_json_row(stacks[name]) for name in sorted(stacks, key=order))
            write_atomically(folder / "catalogue.json", f"[\n{rows}\n]\n")
        self._stacks[stack.name] = stack
        return stack


def _name_on(track: str, version: Version) -> str:
    """The name of a release on one of the RELEASE_TRACKS."""
    package, comma, backend = track.partition(",")
    return f"{package}-{version}{comma}{backend}"


def _keras_after(date: datetime) -> tuple[Version, datetime]:
    """The first minor release of Keras after a date, or else the newest release, with the time of its upload.

    Keras follows JAX, and a new JAX may remove what the Keras of its day still calls. So that is the first Keras which
    was tested with a JAX of this date.
    """
    dated = {version: when for version, when in index.releases(KERAS).items() if when and not version.is_prerelease}
    later = (version for version, when in dated.items() if when > date and not version.micro)
    version = min(later, default=max(dated))
    return version, dated[version]


def _read_stacks(folder: Path) -> dict[str, Stack]:
    path = folder / "catalogue.json"
    try:
        return {stack.name: stack for stack in msgspec.json.decode(path.read_bytes(), type=list[Stack])}
    except FileNotFoundError:
        return {}
    except msgspec.DecodeError:
        raise StackError(f"{path} is damaged; restore it, or remove it and run `distbench stacks --refresh`") from None


def _json_row(stack: Stack) -> str:
    optional = ("commit", "source", "jax")
    return json.dumps({name: value for name, value in asdict(stack).items() if value or name not in optional})


def _lock_path(folder: Path, stack: Stack) -> Path:
    return folder / "locks" / f"{stack.name}.txt"


def _timestamp(date: datetime | None) -> str:
    return (date or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="seconds")


def _require_on_index(package: str, version: Version, available: Releases) -> None:
    """Raises an error that suggests the nearest releases, unless `version` is available."""
    if version in available:
        return
    finals = sorted(other for other in available if not other.is_prerelease and other >= FIRST_RELEASE[package])
    nearest = [other for other in finals if other < version][-1:] + [other for other in finals if other > version][:1]
    hint = f"; the nearest: {', '.join(map(str, nearest))}" if nearest else ""
    raise StackError(f"unknown version: the package index has no {package} {version}{hint}")
