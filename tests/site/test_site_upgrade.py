"""The upgrade picker in headless Chromium, against the rules of `distbench check` and against the command itself."""

import itertools
import shlex
from urllib.parse import urlencode

import pytest
from helpers import COMMITTED, checked
from playwright.sync_api import expect
from sites import NASTY_MACHINE

from distbench.judge.outcome import outcome
from distbench.judge.speed_history import speeds_of
from distbench.judge.upgrade import Upgrade, compare
from distbench.store.store import Store

EVERY_PAIR = """async ([machine, names]) => {
  const sources = new Map(JSON.parse(document.getElementById("picker").dataset.machines));
  const data = await distbench.load(sources.get(machine));
  const cases = data.cases.filter((each) => names.includes(each.case));
  return Object.fromEntries(data.stacks.flatMap((old, from) => data.stacks.map((next, to) => {
    const found = distbench.compare(cases, from, to);
    const changes = found.cases.map((each) => `${each.case} ${each.change}`).sort();
    return [`${old.name} ${next.name}`, [found.decision, ...changes]];
  })));
}"""


def pick(page, site, old, new, **others):
    page.visit(site, f"upgrade.html?{urlencode({'from': old, 'to': new, **others}, doseq=True)}")
    return page.locator("[data-decision]").get_attribute("data-decision")


def changes(page):
    return dict(
        page.locator("[data-case]").evaluate_all("items => items.map(({dataset}) => [dataset.case, dataset.change])")
    )


@pytest.mark.parametrize(
    ("site", "machine", "workloads"),
    [
        ("real_site", COMMITTED.name, None),
        ("odd_site", "first", ["BuiltIn"]),
        ("odd_site", "first", ["BuiltIn", "Steady"]),
        ("odd_site", "first", ["Own", "Steady"]),
    ],
)
def test_every_pair_gets_the_decision_and_the_changes_of_check(page, request, site, machine, workloads):
    folder = request.getfixturevalue(site)
    stacks, speeds = {}, {}
    for (case, _, old, new), speed in speeds_of(Store(folder.parent / "results", machine).pairings()).items():
        speeds |= {(case, old, new): speed, (case, new, old): speed.inverse}
    for record in Store(folder.parent / "results", machine).all():
        if workloads is None or record.workload in workloads:
            stacks.setdefault(record.stack.name, {})[record.case] = outcome(record)
    names = sorted(set().union(*stacks.values()))
    expected = {}
    for old, new in itertools.product([name for name, cases in stacks.items() if len(cases) == len(names)], repeat=2):
        cases = [compare(stacks[old][name], stacks[new][name], speeds.get((name, old, new))) for name in names]
        expected[f"{old} {new}"] = [
            Upgrade(old, new, cases).decision,
            *(f"{each.case} {each.change}" for each in cases),
        ]

    page.visit(folder, "upgrade.html")
    found = page.evaluate(EVERY_PAIR, [machine, names])
    assert {pair: found[pair] for pair in expected} == expected
    assert {decision for decision, *_ in expected.values()} >= {"go", "no-go"}
    assert {found[pair][0] for pair in found.keys() - expected.keys()} <= {"undecided", "no-go"}


@pytest.mark.real
@pytest.mark.parametrize(
    ("old", "new", "status"), [("keras-3.4.1", "keras-3.5.0", 1), ("keras-3.9.2", "keras-3.10.0", 0)]
)
@pytest.mark.slow
def test_the_command_that_the_picker_gives_agrees_with_it(page, real_site, tmp_path, old, new, status):
    decision = pick(page, real_site, old, new, workload="EmbeddingRMSprop", strategy="mirrored-2")
    program, command, *arguments = shlex.split(page.locator("#speed code").inner_text())
    report, cases = checked(*arguments, cwd=tmp_path, status=status)
    assert (program, command, report["decision"]) == ("distbench", "check", decision)
    assert changes(page) == {name: case["change"] for name, case in cases.items()}


def test_it_says_what_breaks_what_is_fixed_and_what_stays_wrong(page, real_site):
    page.visit(real_site, "upgrade.html")
    page.get_by_label("From").select_option("keras-3.6.0")
    page.locator("select[name=to]").select_option("keras-3.7.0")
    page.reload()
    expect(page.locator("#decision")).to_contain_text("NO-GO keras-3.6.0 to keras-3.7.0")
    expect(page.locator("#breaks")).to_contain_text("are NaN")
    expect(page.locator("#stays")).to_contain_text("EmbeddingRMSprop/mirrored-2")
    page.locator("#safe").click()
    expect(page.locator("[data-decision]")).to_have_attribute("data-decision", "go")
    expect(page.locator("#fixed")).to_contain_text("gradients look summed")

    assert pick(page, real_site, "keras-3.10.0", "keras-3.9.2") == "no-go"
    page.get_by_label("single").check()
    expect(page.locator("[data-decision]")).to_have_attribute("data-decision", "go")


@pytest.mark.parametrize(
    ("old", "new", "others"),
    [
        ("keras-3.6.0", "keras-3.7.0", {}),
        ("keras-3.6.0", "keras-9.9.9", {}),
        ("keras-3.5.0", "keras-3.6.0", {"strategy": "mirrored-2"}),
        ("keras-3.6.0", "keras-3.6.0", {"strategy": ["mirrored-2", "mirrored-8"]}),
    ],
    ids=["not measured", "unknown", "an edited workload", "a strategy that no case has"],
)
def test_missing_evidence_never_gives_go(page, odd_site, old, new, others):
    assert pick(page, odd_site, old, new, machine=NASTY_MACHINE, **others) == "undecided"


def test_a_slowdown_blocks_between_the_stacks_that_were_paired_and_is_named_beyond_them(page, odd_site):
    choice = {"machine": "first", "workload": "Steady"}
    assert pick(page, odd_site, "keras-3.8.0", "keras-3.9.0", **choice) == "no-go"
    expect(page.locator("#slower")).to_contain_text("Step time 1.50x from keras-3.8.0 to keras-3.9.0")
    assert pick(page, odd_site, "keras-3.7.0", "keras-3.10.0", **choice) == "go"
    expect(page.locator("#decision")).to_contain_text("a slowdown beyond the budget is confirmed in 1 case")


def test_the_command_names_a_users_own_file(page, odd_site):
    pick(page, odd_site, "keras-3.1.0", "keras-3.2.0", machine="first")
    commands = [shlex.split(text)[2:] for text in page.locator("#speed code").all_inner_texts()]
    assert commands == [["keras-3.1.0", "keras-3.2.0"], ["keras-3.1.0", "keras-3.2.0", "--workload=my model.py"]]
