"""Keeps an earlier address working, with a page that leads to the present one."""

import html
from pathlib import Path

# A static site cannot answer with a redirect, and a refresh would lose the filters in the address.
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>distbench</title>
<link rel="icon" href="../static/icon.svg">
<p>This page is now <a href="../%s">here</a>.</p>
<script>
  const target = new URL(document.querySelector("a").href);
  for (const [name, value] of new URLSearchParams(location.search)) target.searchParams.set(name, value);
  location.replace(target);
</script>
</html>
"""


def write_redirect(site: Path, address: str, target: str) -> None:
    """Both addresses are relative to the site's root. `address` lies in an existing folder directly under it."""
    (site / address).write_text(_PAGE % html.escape(target), encoding="utf-8")
