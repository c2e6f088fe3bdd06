"""What `distbench repro` says: a bug report for upstream, a summary, and a warning of what is private."""

import platform

from distbench.core.findings import Kind
from distbench.diagnose.repro.package import PINS, REPORT, SCRIPT, Reproduction
from distbench.diagnose.repro.workarounds import Attempt
from distbench.report.markdown import escape, fenced, folded


def _attempt(attempt: Attempt, kind: Kind) -> str:
    judgement = attempt.judgement
    gone = judgement.conclusive and all(each.kind != kind for each in judgement.faults)
    return f"{attempt.setting} ({'this finding is gone, but it is ' * gone}{judgement.verdict})"


def _workarounds(found: Reproduction) -> list[tuple[str, list[str]]]:
    working = [each.setting for each in found.attempts if each.works]
    failing = [_attempt(each, found.finding.kind) for each in found.attempts if not each.works]
    groups = [("Measured to work", working or ["nothing that was tried"]), ("Tried, and not right", failing)]
    return [group for group in groups if group[1]] if found.attempts else []


def _trials(found: Reproduction) -> list[str]:
    tried, contrast = found.tried, found.contrast
    if not tried.shows_fault:
        return [f"The script does not show the fault: on {tried.stack} it exits {tried.status}. It needs editing."]
    lines = [f"The script exits 1 on {tried.stack}."]
    if contrast:
        doubt = ", though that release is right: its check is too coarse" * bool(contrast.status)
        lines.append(f"It exits {contrast.status} on {contrast.stack}{doubt}.")
    return lines


def bug_report(found: Reproduction) -> str:
    record, info = found.record, found.record.stack
    versions = {
        "Keras": f"{info.keras}, commit {info.keras_commit}" if info.keras_commit else info.keras,
        "TensorFlow": info.tensorflow + (f", commit {info.tensorflow_commit.hash}" if info.tensorflow_commit else ""),
        "Python": info.python,
        "System": f"{platform.system()} {platform.machine()}",
        "Devices": str(record.devices or "unknown"),
    }
    parts = [
        f"# {escape(f'{record.case} on Keras {info.keras}: {found.finding.kind}')}",
        escape(f"Against the same training on one device: {found.finding.cause}."),
        "\n".join(f"- {name}: {escape(value)}" for name, value in versions.items()),
        "## To reproduce",
        fenced(f"pip install --no-deps -r {PINS}\npython {SCRIPT}", "sh"),
        escape(" ".join(_trials(found))),
        fenced(found.tried.output),
    ]
    for title, settings in _workarounds(found):
        parts += [f"## {title}", "\n".join(f"- {escape(each)}" for each in settings)]
    attached = [(SCRIPT, fenced(found.script, "python")), (PINS, fenced((found.folder / PINS).read_text()))]
    if record.failure and record.failure.detail:
        attached.insert(0, ("Traceback", fenced(record.failure.detail)))
    parts += [folded(title, body) for title, body in attached]
    return "\n\n".join(parts) + "\n"


def summary(found: Reproduction) -> str:
    lines = [f"{found.record.case} on {found.record.stack.name}: {found.finding.cause}", ""]
    lines += [f"Wrote {SCRIPT}, {PINS} and {REPORT} to {found.folder}.", " ".join(_trials(found))]
    lines += [f"  {line}" for line in found.tried.output.splitlines()]
    for title, settings in _workarounds(found):
        lines += ["", f"{title}:", *(f"  {each}" for each in settings)]
    return "\n".join(lines)


def warning(found: Reproduction) -> str | None:
    if not found.private_code:
        return None
    groups = {
        "The script and the report hold your code, with any values written in it, from": found.private_code,
        "These files of yours were copied beside the script": [path for path, copied in found.data.items() if copied],
        "The workload also reads these, which were not copied": [p for p, copied in found.data.items() if not copied],
    }
    lines = [f"{title}: {', '.join(map(str, paths))}." for title, paths in groups.items() if paths]
    return "\n  ".join(
        ["Warning: read these files before you share them.", *lines, "The report lists every installed package."]
    )
