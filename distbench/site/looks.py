"""How each verdict is drawn in pages and charts. Each has its own shape, so it can be told apart without colour."""

from dataclasses import dataclass

from distbench.core.findings import Verdict

NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class Look:
    style: str
    """The name of the verdict's CSS class, and of its colour variable in static/style.css."""
    shape: str
    """An SVG path within -1..1."""
    meaning: str


LOOKS: dict[str, Look] = {
    Verdict.OK: Look("ok", "M-.6 0a.6 .6 0 1 0 1.2 0a.6 .6 0 1 0-1.2 0Z", "agrees with one device"),
    Verdict.INCONCLUSIVE: Look(
        "inconclusive", "M0-1L1 0L0 1L-1 0ZM0-.5L-.5 0L0 .5L.5 0Z", "too chaotic to tell, or without a reference"
    ),
    Verdict.LEAK: Look("leak", "M-1 .8L1-.9V.8Z", "memory keeps growing"),
    Verdict.MISREPORTED: Look("misreported", "M-.75-.75H.75V.75H-.75Z", "right weights, wrong reported figures"),
    Verdict.DRIFTED: Look("drifted", "M-.8-.95L1 0L-.8 .95Z", "weights differ, or are not sharded as asked"),
    Verdict.NAN: Look("nan", "M0-1L1 0L0 1L-1 0Z", "a reported loss or metric is not finite"),
    Verdict.COLLAPSED: Look("collapsed", "M-1-.8H1L0 1Z", "the trained model is materially worse"),
    Verdict.CRASHED: Look(
        "crashed",
        "M-.9-.55L-.55-.9L0-.35L.55-.9L.9-.55L.35 0L.9 .55L.55 .9L0 .35L-.55 .9L-.9 .55L-.35 0Z",
        "an exception or a dead process",
    ),
    Verdict.HUNG: Look("hung", "M-.8-.9H-.2V.9H-.8ZM.2-.9H.8V.9H.2Z", "stopped taking steps"),
    Verdict.SKIPPED: Look(
        "skipped",
        "M-.85 0a.85 .85 0 1 0 1.7 0a.85 .85 0 1 0-1.7 0ZM-.55 0a.55 .55 0 1 1 1.1 0a.55 .55 0 1 1-1.1 0Z",
        "could not run on these machines",
    ),
    NOT_MEASURED: Look("missing", "M-.8-.18H.8V.18H-.8Z", "there is no record"),
}
