"""Facts about the machine that help to explain hangs between GPUs. A fact that is not available is left out."""

import platform
from collections import Counter
from pathlib import Path

from distbench.system.machine import nvidia_smi, processor_in

IOMMU = "IOMMU"
TRANSLATING = "on, and translating addresses"


def machine_facts(root: Path = Path("/")) -> dict[str, str]:
    gpus = [
        line.split(", ") for line in nvidia_smi("--query-gpu=name,driver_version", "--format=csv,noheader").splitlines()
    ]
    facts = {
        "kernel": f"{platform.system()} {platform.release()}",
        "processor": processor_in(_read(root / "proc/cpuinfo")) or platform.machine(),
        "GPUs": ", ".join(f"{count} \u00d7 {name}" for name, count in Counter(gpu[0] for gpu in gpus).items()),
        "driver": gpus[0][-1] if gpus else _read(root / "sys/module/nvidia/version"),
        IOMMU: _iommu(root),
    }
    return {name: value for name, value in facts.items() if value}


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _iommu(root: Path) -> str:
    """Describes the IOMMU's mode, with the kernel's boot options for it. Empty if the system does not say."""
    folder = root / "sys/kernel/iommu_groups"
    if not folder.is_dir():
        return ""
    kinds = {_read(group / "type") for group in folder.glob("*")}
    if not kinds:
        state = "off"
    elif any(kind.startswith("DMA") for kind in kinds):
        state = TRANSLATING
    else:
        state = "on, in pass-through mode" if kinds == {"identity"} else "on"
    options = " ".join(word for word in _read(root / "proc/cmdline").split() if "iommu" in word)
    return f"{state} ({options})" if options else state
