"""Rewrites what is derived from the committed results: the summary in the wheel, and the tables of the docs' findings.

Run it after any change to results/, to the judge, to a workload's features or to the notes on faults:

    .venv/bin/python scripts/refresh_findings.py

With --check it writes nothing, and exits with status 1 if either is out of date.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from distbench.core.schema import Commit
from distbench.core.stack_names import FRAMEWORKS, KERAS
from distbench.judge.backends import keras_track
from distbench.judge.faults.listing import list_faults
from distbench.judge.faults.model import Fault
from distbench.judge.faults.notes import note_on
from distbench.judge.summary import summarise
from distbench.report.markdown import escape
from distbench.store.reading import read_stacks, stores_to_read, table_of
from distbench.store.shipped import SHIPPED_SUMMARY, summary_text

ROOT = Path(__file__).resolve().parents[1]
FINDINGS = ROOT / "docs" / "reference" / "findings.md"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [headings, ["---"] * len(headings), *rows])


def _versions(fault: Fault) -> str:
    return fault.range.removeprefix(f"{KERAS} ")


def _commits(fault: Fault) -> str:
    commits: dict[str, Commit | None] = {"brought by": fault.introduced_by, "fixed by": fault.fixed_by}
    return ", ".join(f"{role} {commit.hash[:10]}" for role, commit in commits.items() if commit)


def _advice(fault: Fault) -> str:
    script = note_on([fault.id]).get("script")
    return f"{fault.workaround} [Script](../faults/{script}.py)" if script else fault.workaround


def _tables(faults: Sequence[Fault]) -> dict[str, str]:
    """Each generated part of the page, by the name in its marker."""
    real = [each for each in faults if not each.is_change]
    real.sort(key=lambda each: FRAMEWORKS.index(each.backend))
    still_open = [each for each in real if each.track == keras_track(each.backend) and each.is_open]
    return {
        "open": _table(
            ["fault", "Keras", "case", "workaround"],
            ([each.title, _versions(each), f"`{each.example.case}`", _advice(each)] for each in still_open),
        ),
        "earlier": _table(
            ["fault", "versions", "status", "case", "commits"],
            (
                [each.title, _versions(each), each.outlook, f"`{each.example.case}`", _commits(each)]
                for each in real
                if each not in still_open
            ),
        ),
        "changes": _table(
            ["feature", "changed by Keras", "case", "what changes"],
            (
                [each.name, _versions(each), f"`{each.example.case}`", escape(each.example.cause)]
                for each in faults
                if each.is_change
            ),
        ),
    }


def _contents() -> dict[Path, str]:
    stores = stores_to_read(ROOT / "results", None)
    table = table_of(read_stacks(stores), stores)
    faults = list_faults(table)
    tables = _tables(faults.entries)
    page = re.sub(
        r"(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n{tables[match[2]]}\n{match[3]}",
        FINDINGS.read_text(encoding="utf-8"),
    )
    return {SHIPPED_SUMMARY: summary_text(summarise(table, faults)), FINDINGS: page}


def main() -> None:
    with tempfile.TemporaryDirectory() as empty:  # releases that only this machine's catalogue knows stay out
        os.environ["DISTBENCH_CACHE"] = empty
        outdated = {path: text for path, text in _contents().items() if path.read_text(encoding="utf-8") != text}
    if "--check" in sys.argv and outdated:
        sys.exit(f"{', '.join(path.name for path in outdated)}: out of date; run scripts/refresh_findings.py")
    for path, text in outdated.items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
