"""Times the same quick check on TensorFlow and on JAX, one after the other. JAX's may take no longer."""

from .common import distbench, installed, seconds, target
from .cost import NEW, OLD


def _check_seconds(old: str, new: str) -> float:
    installed(old)
    installed(new)
    reports = []
    taken = seconds(lambda: reports.append(distbench("check", old, new, "--force")))
    print(f"       {' '.join(reports[0].partition(chr(10) * 2)[0].split())}")
    return taken


def run() -> list[bool]:
    on_tensorflow, on_jax = (_check_seconds(OLD + backend, NEW + backend) for backend in ("", ",jax"))
    figures = f"{on_jax:.0f} s on JAX and {on_tensorflow:.0f} s on TensorFlow, or {on_jax / on_tensorflow:.2f}x"
    return [target(f"a quick check: {figures}", on_jax <= on_tensorflow)]
