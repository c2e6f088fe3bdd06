"""The texts of `distbench repro`: a bug report for upstream, a summary, and a warning about private code and data."""

import platform

from distbench.backends import backend_of
from distbench.core.findings import Kind
from distbench.core.strategies import parse_strategy
from distbench.diagnose.repro.package import PINS, REPORT, SCRIPT, Reproduction
from distbench.diagnose.repro.workarounds import Attempt
from distbench.report.markdown import escape, fenced, folded


def _failed_attempt(attempt: Attempt, kind: Kind) -> str:
    """Describes a workaround that failed, and says so if it at least removed this kind of finding."""
    judgement = attempt.judgement
    gone = judgement.conclusive and all(each.kind != kind for each in judgement.faults)
    prefix = "this finding is gone, but it is " if gone else ""
    return f"{attempt.setting} ({prefix}{judgement.verdict})"


def _workarounds(reproduction: Reproduction) -> list[tuple[str, list[str]]]:
    """The workarounds that worked and those that did not, each as a title and its lines."""
    working = [each.setting for each in reproduction.attempts if each.works]
    failing = [_failed_attempt(each, reproduction.finding.kind) for each in reproduction.attempts if not each.works]
    groups = [("Measured to work", working or ["nothing that was tried"]), ("Tried, and not right", failing)]
    return [group for group in groups if group[1]] if reproduction.attempts else []


def _script_results(reproduction: Reproduction) -> list[str]:
    """Sentences on how the script exited on the faulty stack, and on a correct release if one was tried."""
    tried, contrast = reproduction.tried, reproduction.contrast
    if not tried.shows_fault:
        return [f"The script does not show the fault: on {tried.stack} it exits {tried.status}. It needs editing."]
    lines = [f"The script exits 1 on {tried.stack}."]
    if contrast:
        doubt = ", though that release is right: its check is too coarse" if contrast.status else ""
        lines.append(f"It exits {contrast.status} on {contrast.stack}{doubt}.")
    return lines


def _opening(reproduction: Reproduction) -> str:
    """The words that say what the finding's cause compares the training with."""
    strategy = parse_strategy(reproduction.record.strategy)
    if strategy.is_reference or reproduction.finding.kind in (Kind.NOT_SHARDED, Kind.NOT_EQUAL, Kind.STATE_LOST):
        return "Observed"
    return "Against a plain fit() on one device" if strategy.law else "Against the same training on one device"


def bug_report(reproduction: Reproduction) -> str:
    """A Markdown issue with the versions, the steps to reproduce, the workarounds and the script."""
    record, info = reproduction.record, reproduction.record.stack
    built_from = f", commit {info.tensorflow_commit.hash}" if info.tensorflow_commit else ""
    versions = {
        "Keras": f"{info.keras}, commit {info.keras_commit}" if info.keras_commit else info.keras,
        backend_of(info.name).title: info.framework + built_from,
        "Python": info.python,
        "System": f"{platform.system()} {platform.machine()}",
        "Devices": str(record.devices or "unknown"),
    }
    cause = reproduction.finding.cause
    parts = [
        f"# {escape(f'{record.case} on Keras {info.keras}: {reproduction.finding.kind}')}",
        escape(f"{_opening(reproduction)}: {cause}."),
        "\n".join(f"- {name}: {escape(value)}" for name, value in versions.items()),
        "## To reproduce",
        fenced(f"pip install --no-deps -r {PINS}\npython {SCRIPT}", "sh"),
        escape(" ".join(_script_results(reproduction))),
        fenced(reproduction.tried.output),
    ]
    for title, settings in _workarounds(reproduction):
        parts += [f"## {title}", "\n".join(f"- {escape(each)}" for each in settings)]
    attached = [
        (SCRIPT, fenced(reproduction.script, "python")),
        (PINS, fenced((reproduction.folder / PINS).read_text())),
    ]
    if record.failure and record.failure.detail:
        attached.insert(0, ("Traceback", fenced(record.failure.detail)))
    parts += [folded(title, body) for title, body in attached]
    return "\n\n".join(parts) + "\n"


def summary(reproduction: Reproduction) -> str:
    """What the command prints when it has finished."""
    lines = [f"{reproduction.record.case} on {reproduction.record.stack.name}: {reproduction.finding.cause}", ""]
    lines += [f"Wrote {SCRIPT}, {PINS} and {REPORT} to {reproduction.folder}.", " ".join(_script_results(reproduction))]
    lines += [f"  {line}" for line in reproduction.tried.output.splitlines()]
    for title, settings in _workarounds(reproduction):
        lines += ["", f"{title}:", *(f"  {each}" for each in settings)]
    return "\n".join(lines)


def warning(reproduction: Reproduction) -> str | None:
    """A warning that lists the user's code and data in the output folder, or None if it holds none of their code."""
    if not reproduction.private_code:
        return None
    not_copied = [path for path, copied in reproduction.data.items() if not copied]
    groups = {
        "The script and the report hold your code, with any values written in it, from": reproduction.private_code,
        "These files of yours were copied beside the script": [
            path for path, copied in reproduction.data.items() if copied
        ],
        "The workload also reads these, which were not copied": not_copied,
    }
    lines = [f"{title}: {', '.join(map(str, paths))}." for title, paths in groups.items() if paths]
    return "\n  ".join(
        ["Warning: read these files before you share them.", *lines, "The report lists every installed package."]
    )
