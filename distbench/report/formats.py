"""The function that renders an upgrade's report in each format."""

from collections.abc import Callable

from distbench.judge.upgrade import Upgrade
from distbench.report.check import as_json, as_text
from distbench.report.choices import CheckFormat
from distbench.report.comment import as_markdown
from distbench.report.html import as_html
from distbench.report.junit import as_junit

RENDERERS: dict[CheckFormat, Callable[[Upgrade], str]] = {
    CheckFormat.TEXT: as_text,
    CheckFormat.JSON: as_json,
    CheckFormat.MARKDOWN: as_markdown,
    CheckFormat.JUNIT: as_junit,
    CheckFormat.HTML: as_html,
}
