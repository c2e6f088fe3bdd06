"""Makes sure that a machine's folder holds results from one kind of hardware, which its hardware.jsonl describes."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from distbench.core.errors import RecordError
from distbench.core.hardware import Hardware
from distbench.store.folder import read_limited
from distbench.store.serialization import dumps, load_hardware
from distbench.system.files import write_atomically

HARDWARE = "hardware.jsonl"


def hardware_of(folder: Path) -> Hardware | None:
    """The hardware that a machine's folder is claimed for, or None if it is not claimed yet."""
    try:
        return load_hardware(read_limited(folder / HARDWARE))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except RecordError as error:
        raise RecordError(
            f"{folder / HARDWARE} cannot be read: {error}. Restore it, or remove it and run on the same hardware"
        ) from None


def name_for(name: str, hardware: object, fits: Callable[[str], bool]) -> str:
    """The first machine name that fits this hardware: `name` itself, or else `name` with a hash of the hardware."""
    keys = [hardware, (hardware, hardware.generation)] if isinstance(hardware, Hardware) else [hardware]
    names = [name, *(f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:6]}" for key in keys)]
    return next(filter(fits, names), names[-1])


def claim(folder: Path, hardware: Hardware) -> Hardware:
    """Claims a machine's folder for `hardware` if it is unclaimed, and returns the hardware that it belongs to.

    If several processes claim it at once, the first one wins, because a hard link never replaces an existing file.
    A claim that names no generation takes the first that fits, so that no further one joins it.
    """
    owner = hardware_of(folder)
    if owner and owner.fits(hardware) and hardware.generation and not owner.generation:
        write_atomically(folder / HARDWARE, dumps(hardware))
    elif owner is None:
        temporary = folder / f".{os.urandom(8).hex()}.partial"
        write_atomically(temporary, dumps(hardware))
        try:
            os.link(temporary, folder / HARDWARE)
        except FileExistsError:
            pass
        except OSError:  # the file system has no hard links
            temporary.replace(folder / HARDWARE)
        temporary.unlink(missing_ok=True)
    return hardware_of(folder) or hardware
