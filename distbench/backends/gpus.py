"""Decides whether a case runs on GPUs, falls back to the CPU, or is skipped. The rule is the same on every backend."""

from distbench.core.errors import Skip
from distbench.core.strategies import Strategy


def runs_on_gpus(strategy: Strategy, found: int, needed: int) -> bool:
    """Whether there are enough GPUs. If not, it raises Skip for a case that cannot do without them."""
    if found >= needed:
        return True
    noun, verb = "GPU" if needed == 1 else "GPUs", "is" if found == 1 else "are"
    shortage = f"it needs {needed} {noun}, and there {verb} {found}"
    if strategy.communication == "nccl":
        raise Skip(f"NCCL has no CPU kernel: {shortage}")
    if strategy.device == "gpu":
        raise Skip(shortage)
    return False


def gpu_unseen(framework: str) -> Skip:
    """The skip for a framework that sees none of the machine's GPUs. On the CPU, its results would mislead."""
    return Skip(
        f"this machine has a GPU, but the stack's {framework} sees none; `distbench doctor --stack` may say why, "
        "and an empty CUDA_VISIBLE_DEVICES runs on the CPU"
    )
