"""Renders the Jinja templates into the site. All values are escaped, so a user's text cannot inject HTML."""

import functools
import json
import re
from collections.abc import Callable
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from distbench import __version__
from distbench.core.schema import Commit
from distbench.core.stack_names import commit_number, track_of
from distbench.judge.backends import backend_title
from distbench.judge.history import split_case
from distbench.judge.table import VerdictTable
from distbench.report.markdown import printable
from distbench.site import addresses
from distbench.site.looks import LOOKS


class Pages:
    """Writes pages into the folder `site`, giving each template the values that all pages share."""

    def __init__(self, site: Path, table: VerdictTable, *, with_asv: bool, unreadable: int) -> None:
        self.site = site
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
            autoescape=True,
            auto_reload=False,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._environment.filters["json"] = json.dumps  # escaped like any text, so it is safe in an attribute
        self._environment.filters["backend_title"] = backend_title
        self._environment.filters["code"] = _with_code
        self._environment.globals.update(
            addresses=addresses,
            track_of=track_of,
            backend_title=backend_title,
            several_backends=len(table.main_tracks) > 1,
            looks=LOOKS,
            version=__version__,
            updated=table.measured_at,
            with_asv=with_asv,
            with_commits=any(commit_number(each.stacks[0]) is not None for each in table.histories),
            unreadable=unreadable,
            several_machines=len(table.machines) > 1,
            filters=_filters(table),
            commit_address=functools.partial(_commit_address, _upstream_commits(table)),
        )

    def part(self, name: str) -> Callable[..., Markup]:
        """Returns a macro from templates/parts.html, cached so that it renders the same arguments only once."""
        return functools.cache(getattr(self._environment.get_template("parts.html").module, name))

    @staticmethod
    def commit_address(stack: str, commit: Commit) -> str | None:
        """The page of the commit that a stack was built from."""
        repository = addresses.upstream_repository(stack)
        return _commit_address({commit.hash: f"{repository}/commit/{commit.hash}"} if repository else {}, commit)

    def write(self, address: str, template: str, **values: object) -> None:
        """Renders a template to `address`. The template also gets `root`, the relative path to the site's root."""
        text = self._environment.get_template(template).render(root="../" * address.count("/"), **values)
        path = self.site / address
        path.parent.mkdir(exist_ok=True)
        path.write_text(printable(text), encoding="utf-8")


def _with_code(text: str) -> Markup:
    """Escapes a text, and marks what it has between backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _filters(table: VerdictTable) -> dict[str, list[str]]:
    """The choices of the filter bar."""
    cases = [split_case(case) for case in table.features]
    return {
        "strategy": sorted({strategy for _, strategy in cases}),
        "workload": sorted({workload for workload, _ in cases}),
        "track": [history.track for history in table.histories],
        "machine": table.machines,
    }


def _upstream_commits(table: VerdictTable) -> dict[str, str]:
    repositories = ((commit, addresses.upstream_repository(stack)) for stack, commit in table.commits.items())
    return {commit.hash: f"{each}/commit/{commit.hash}" for commit, each in repositories if each}


def _commit_address(upstream: dict[str, str], commit: Commit) -> str | None:
    """The commit's page. Results may come from anyone, so only a web address becomes a link."""
    return commit.url if commit.url.startswith("https://") else upstream.get(commit.hash)
