"""Keeps each machine's folder to one kind of hardware, which its hardware.jsonl names."""

import hashlib
import os
from pathlib import Path

from distbench.core.errors import RecordError
from distbench.core.schema import Hardware
from distbench.store.folder import read_limited
from distbench.store.serialization import dumps, load_hardware
from distbench.system.files import write_atomically

HARDWARE = "hardware.jsonl"


def hardware_of(folder: Path) -> Hardware | None:
    try:
        return load_hardware(read_limited(folder / HARDWARE))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except RecordError as error:
        raise RecordError(
            f"{folder / HARDWARE} cannot be read: {error}. Restore it, or remove it and run on the same hardware"
        ) from None


def name_apart(name: str, hardware: object) -> str:
    return f"{name}-{hashlib.sha256(repr(hardware).encode()).hexdigest()[:6]}"


def name_for(results: Path, name: str, hardware: Hardware) -> str:
    """`name`, unless that holds other hardware's results."""
    return name if hardware_of(results / name) in (None, hardware) else name_apart(name, hardware)


def claim(folder: Path, hardware: Hardware) -> Hardware:
    """Of several that come at once, the first has its way. Returns what the folder is for."""
    if hardware_of(folder) is None:
        offer = folder / f".{os.urandom(8).hex()}.partial"
        write_atomically(offer, dumps(hardware))
        try:
            os.link(offer, folder / HARDWARE)
        except FileExistsError:
            pass
        except OSError:  # the file system has no hard links
            offer.replace(folder / HARDWARE)
        offer.unlink(missing_ok=True)
    return hardware_of(folder) or hardware
