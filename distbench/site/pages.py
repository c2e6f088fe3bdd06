"""Renders the Jinja templates into the site. All values are escaped, so a user's text cannot inject HTML."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from distbench import __version__
from distbench.judge.history import split_case
from distbench.report.markdown import printable
from distbench.site import addresses
from distbench.site.boards import Board
from distbench.site.looks import LOOKS


class Pages:
    """Writes pages into the folder `site`, giving each template the values that all pages share."""

    def __init__(self, site: Path, boards: Sequence[Board], *, with_asv: bool, unreadable: int) -> None:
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
        updated = max(
            cell.outcome.measured_at
            for board in boards
            for cells in board.history.cases.values()
            for cell in cells.values()
        )
        self._environment.globals.update(
            addresses=addresses,
            looks=LOOKS,
            version=__version__,
            updated=updated,
            with_asv=with_asv,
            unreadable=unreadable,
            several_machines=len({board.machine for board in boards}) > 1,
        )

    def part(self, name: str) -> Callable[..., Markup]:
        """Returns a macro from templates/parts.html, cached so that it renders the same arguments only once."""
        return functools.cache(getattr(self._environment.get_template("parts.html").module, name))

    def write(self, address: str, template: str, **values: object) -> None:
        """Renders a template to `address`. The template also gets `root`, the relative path to the site's root."""
        text = self._environment.get_template(template).render(root="../" * address.count("/"), **values)
        path = self.site / address
        path.parent.mkdir(exist_ok=True)
        path.write_text(printable(text), encoding="utf-8")


def filters(boards: Sequence[Board]) -> dict[str, list[str]]:
    """The choices of the filter bar."""
    cases = [split_case(case) for board in boards for case in board.history.cases]
    return {
        "track": sorted({board.track for board in boards}),
        "machine": sorted({board.machine for board in boards}),
        "workload": sorted({workload for workload, _ in cases}),
        "strategy": sorted({strategy for _, strategy in cases}, key=lambda name: (len(name), name)),
    }
