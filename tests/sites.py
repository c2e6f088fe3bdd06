"""Fixtures: published sites, and a browser that fails a test on any console error or outside request."""

import json
import os
import shutil
from dataclasses import replace

import pytest
from helpers import COMMITTED, DATA, ROOT, distbench
from playwright.sync_api import expect, sync_playwright
from tables import answer
from variants import failed, on, pairing, timed, variants_of

from distbench.store.serialization import loads
from distbench.store.store import Store

NASTY = '=1+1 </script><img src=x onerror="window.ran=1"> ]]> &amp; {{ 7*7 }} \'\x1b'
NASTY_WORKLOAD = "<b onmouseover='x'>__proto__&#"
NASTY_MACHINE = '-lab <i>"2" & #'

expect.set_options(timeout=20_000)

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


def publish(folder, *options):
    distbench("publish", *options, cwd=folder, DISTBENCH_CACHE=str(folder / "cache"))
    return folder / "public"


@pytest.fixture(scope="session")
def real_site(tmp_path_factory):
    """Of the committed machine that has timings and bisections, with asv's own site."""
    folder = tmp_path_factory.mktemp("real")
    shutil.copytree(COMMITTED, folder / "results" / COMMITTED.name)
    shutil.copy(COMMITTED.parent / "benchmarks.json", folder / "results")
    shutil.copy(ROOT / "asv.conf.json", folder)
    return publish(folder)


@pytest.fixture(scope="session")
def full_site(tmp_path_factory):
    """Of all the committed results."""
    return publish(tmp_path_factory.mktemp("full"), f"--results={COMMITTED.parent}", "--no-asv")


@pytest.fixture(scope="session")
def odd_site(tmp_path_factory):
    """Every verdict, a gap, an edited workload, two tracks, two machines, and text that looks like markup."""
    folder = tmp_path_factory.mktemp("odd")
    record = loads((DATA / "format-1.jsonl").read_bytes())
    variants = variants_of(record)
    store = Store(folder / "results", "first")
    stacks = [f"keras-3.{minor}.0" for minor in range(1, len(variants) + 1)]
    for stack, variant in zip(stacks, variants.values(), strict=True):
        store.put(on(variant, stack, workload="BuiltIn"))
        store.put(on(variant, stack, workload="Own", own_file="my model.py"))
        store.put(on(variants["ok"], stack, workload="Steady", strategy="mirrored-4"))
    steady = replace(record, workload="Steady", strategy="mirrored-4")
    store.put_pairing(pairing(steady, "keras-3.8.0", "keras-3.9.0", 1.5))
    store.put(on(variants["ok"], "tensorflow-2.19.0", workload="Steady", strategy="mirrored-4"))

    store = Store(folder / "results", NASTY_MACHINE)
    line = [
        replace(timed(variants["ok"], 1.0), version="older", measured_at="2020"),
        timed(variants["ok"], 1.0),
        timed(variants["collapsed"], 0.25),
        failed(record, "crashed", NASTY, f"Traceback\n{NASTY}"),
    ]
    for stack, each in zip(["keras-3.5.0", "keras-3.6.0", "keras-3.8.0", "keras-3.9.0"], line, strict=True):
        store.put(on(each, stack, workload=NASTY_WORKLOAD))
    store.put_pairing(pairing(replace(record, workload=NASTY_WORKLOAD), "keras-3.6.0", "keras-3.8.0", 0.25))
    store.put(on(timed(variants["ok"], 1.0), "keras-3.6.0", workload="Steady", strategy="mirrored-4"))
    store.put(on(variants["nan"], "keras-3.1.0", workload="BuiltIn"))  # the first machine finds it ok
    return publish(folder)


def listed(site):
    return json.loads((site / "faults.json").read_text())["faults"]


@pytest.fixture(scope="session")
def browser():
    program = os.environ.get("CHROMIUM") or next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if not program:
        pytest.skip("needs Chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture
def page(browser):
    """`page.visit(site, address)` opens a page from file://, or from `site` if that is a URL."""
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    page = context.new_page()
    page.set_default_timeout(20_000)
    problems, roots = [], []
    page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))

    def allow_only_the_site(route):
        if route.request.url.startswith(tuple(roots)):
            route.continue_()
        else:
            problems.append(f"a request to {route.request.url}")
            route.abort()

    def visit(site, address):
        roots.append(site if isinstance(site, str) else f"{site.as_uri()}/")
        page.goto(roots[-1] + address)

    context.route("**/*", allow_only_the_site)
    page.visit, page.problems = visit, problems
    yield page
    assert page.evaluate("window.ran") is None
    context.close()
    assert problems == [], problems


_EVERY_PAIR = """async ([pairs, features, machine]) => {
  const { answer, summary } = distbench;
  const data = await summary.load();
  const cases = summary.onMachine(data, data.cases, machine);
  return pairs.map((names) => {
    const [from, to] = names.map((name) => data.stackNamed.get(name));
    const used = features.map((each) => summary.inWordsOf(data, to.backend, each));
    const scope = answer.scope(data, summary.onBackend(data, cases, to.backend, from.backend), used, new Map());
    const found = answer(data, scope, from.at, to.at);
    const changes = found.cases.map(({ worst, blocks }) => `${worst?.change ?? ""}${blocks ? "!" : ""}`).join();
    const { word, likely, isRecommended, isSafe, onlySpeedBlocks, unless, notTested, doubts } = found;
    return [word, likely, isRecommended, isSafe, onlySpeedBlocks, unless, notTested, doubts, changes];
  });
}"""


def _in_python(found):
    changes = ",".join(f"{each.worst.change if each.worst else ''}{'!' * each.blocks}" for each in found.cases)
    unless = [list(each) for each in found.unless]
    return [
        found.word,
        found.likely,
        found.is_recommended,
        found.is_safe,
        found.only_speed_blocks,
        unless,
        found.not_tested,
        found.doubts(),
        changes,
    ]


def agreed_answers(page, site, summary, pairs, features=(), machine=""):
    """Asserts that the upgrade page answers for each pair of stacks as Python does, and gives the words used."""
    page.visit(site, "upgrade.html")
    on_page = page.evaluate(_EVERY_PAIR, [[list(each) for each in pairs], list(features), machine])
    for pair, found in zip(pairs, on_page, strict=True):
        assert found == _in_python(answer(summary, *pair, *features)), pair
    return {found[0] for found in on_page}
