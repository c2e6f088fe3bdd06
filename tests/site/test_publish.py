"""`distbench publish` and `preview`: the files, and what happens to the output folder."""

import csv
import json
import os
import shutil
import subprocess
import sys
import urllib.request
from html.parser import HTMLParser
from urllib.parse import urlsplit
from xml.etree import ElementTree

import altair
import psutil
import pytest
from helpers import COMMITTED, DATA, command, distbench
from playwright.sync_api import expect
from sites import NASTY, listed

from distbench.core.errors import DistbenchError
from distbench.site import build, charts, faults
from distbench.site.output import replacing
from distbench.store.store import Store

ATOM = {"": "http://www.w3.org/2005/Atom"}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def project(record, tmp_path):
    Store(tmp_path / "results", "test").put(record)
    return tmp_path


def test_the_downloads_keep_the_fields_of_the_first_release(full_site):
    fields = "id machine track title verdict status last_good introduced_in last_bad fixed_in"
    fields += " cases cause introduced_by fixed_by"
    entries = listed(full_site)
    with (full_site / "faults.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert next(csv.reader(stream))[:14] == fields.split()
    assert all({*fields.split(), "triggers", "machines", "also_known_as"} <= each.keys() for each in entries)
    [nan] = (each for each in entries if "df6b322f" in each["also_known_as"])
    ends = [nan[name] for name in ("last_good", "introduced_in", "last_bad", "fixed_in", "status")]
    assert ends == ["keras-3.6.0", "keras-3.7.0", "keras-3.9.2", "keras-3.10.0", "fixed"]
    assert nan["cases"][0].keys() == {"case", "verdict", "stack", "cause", "fixed_in"}
    assert len(ElementTree.parse(full_site / "faults.xml").findall("entry", ATOM)) == len(entries)
    assert (
        f'href="https://github.com/keras-team/keras/commit/{nan["fixed_by"]}"'
        in (full_site / f"fault/{nan['id']}.html").read_text()
    )


def test_every_fault_address_of_the_first_release_lands_on_an_entry(page, full_site):
    earlier = list(json.loads((DATA / "released" / "fault-ids.json").read_text()))
    page.visit(full_site, "faults.html#5a8df8e4")
    assert page.evaluate("ids => ids.filter(id => !document.getElementById(id)?.closest('.fault'))", earlier) == []
    expect(page.locator(".fault:has(:target)")).to_contain_text("global_clipnorm")
    expect(page.locator(".fault:has(:target)")).to_be_in_viewport()


def test_asvs_site_sits_under_asv_and_no_stack_was_installed(real_site):
    assert list(json.loads((real_site / "asv/index.json").read_text())["machines"]) == [COMMITTED.name]
    assert list(real_site.glob("asv/graphs/**/dense.DenseSGD.track_severity.json"))
    assert not (real_site.parent / "cache" / "stacks").exists()


@pytest.mark.parametrize("site", ["full_site", "odd_site"])
def test_every_link_is_relative_and_leads_somewhere(site, request):
    folder = request.getfixturevalue(site)
    links = []

    class Links(HTMLParser):
        def handle_starttag(self, tag, attributes):
            links.extend((page, urlsplit(value)) for name, value in attributes if name in ("href", "src"))

    for page in [
        *folder.glob("*.html"),
        *(each for part in ("case", "stack", "fault") for each in folder.glob(f"{part}/*.html")),
    ]:
        Links().feed(page.read_text())
    assert {link.netloc for _, link in links} == {"", "github.com"}
    assert [link for page, link in links if not link.netloc and not (page.parent / link.path).exists()] == []
    assert len(list(folder.glob("**/vega*"))) == 1


def test_names_and_causes_stay_text_in_the_feed_and_the_downloads(odd_site):
    assert any(each["cause"].startswith(NASTY) for each in listed(odd_site))
    contents = [each.text for each in ElementTree.parse(odd_site / "faults.xml").iterfind("entry/content", ATOM)]
    assert any(NASTY.replace("\x1b", "\ufffd") in text for text in contents)
    with (odd_site / "faults.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["id"] for row in rows] == [each["id"] for each in listed(odd_site)]
    assert any(row["cause"].startswith(f"'{NASTY}") for row in rows)
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())


@pytest.mark.parametrize("chart", ["scatter", "history", "curve"])
def test_the_charts_are_valid_vega_lite(chart):
    assert altair.Chart.from_dict(charts.specifications()[chart], validate=True) is not None


def test_without_results_it_says_how_to_get_some(tmp_path):
    assert "distbench run keras-" in distbench("publish", cwd=tmp_path, status=2).stderr
    assert "distbench publish" in distbench("preview", cwd=tmp_path, status=2).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("output", "message"),
    [("mine", "did not make it"), ("mine/a.txt", "is a file"), (".", "did not make it"), ("results/site", "inside")],
)
def test_a_folder_that_it_did_not_make_is_left_alone(project, output, message):
    (project / "mine").mkdir()
    (project / "mine/a.txt").write_text("mine")
    before = files(project)
    assert message in distbench("publish", "--output", output, cwd=project, status=2).stderr
    assert files(project) == before


def test_the_old_site_stays_until_a_new_one_is_complete(project, monkeypatch):
    site = project / "public"
    distbench("publish", cwd=project)
    (site / "CNAME").write_text("mine")
    (site / "case/stale.html").touch()
    before = files(site)

    def full_disk(*arguments):
        raise OSError("No space left on device")

    monkeypatch.setattr(faults, "write_faults", full_disk)
    with pytest.raises(OSError, match="No space"):
        build.publish(project / "results", site, None)
    assert files(site) == before

    (project / "results/test/records/keras-3.10.0/Cut.single.0.jsonl").write_text('{"format":1,')
    assert "Cut.single.0.jsonl cannot be read" in distbench("publish", cwd=project).stderr
    assert "could not be read" in (site / "index.html").read_text()
    assert (site / "CNAME").read_text() == "mine"
    assert not (site / "case/stale.html").exists()


def test_a_publish_that_is_killed_leaves_the_old_site_and_no_process(project):
    distbench("publish", cwd=project)
    before = files(project / "public")
    os.mkfifo(stuck := project / "results/test/records/keras-3.10.0/Stuck.single.0.jsonl")
    with psutil.Popen([sys.executable, "-m", "distbench", "publish"], cwd=project) as publishing, stuck.open("w"):
        readers = publishing.children()  # the file is open, so one of them is waiting to read it
        publishing.kill()
        _, left = psutil.wait_procs(readers, timeout=20)
        assert readers
        assert [each for each in left if each.status() != psutil.STATUS_ZOMBIE] == []
    assert before.items() <= files(project / "public").items()
    stuck.unlink()
    distbench("publish", cwd=project)
    assert files(project / "public") == before


def test_a_name_that_it_no_longer_uses_is_not_its_own(tmp_path):
    for name in ("asv", "index.html"):
        with replacing(tmp_path) as site:
            (site / name).touch()
    (tmp_path / "asv").write_text("mine")
    with pytest.raises(DistbenchError, match="did not make"), replacing(tmp_path) as site:
        (site / "asv").touch()
    assert (tmp_path / "asv").read_text() == "mine"


def test_two_publishes_do_not_share_a_folder(tmp_path):
    with replacing(tmp_path), pytest.raises(DistbenchError, match="another distbench"), replacing(tmp_path):
        pass


def test_preview_serves_the_site_on_loopback(real_site):
    arguments = ["preview", "--output", real_site]
    with subprocess.Popen(
        [sys.executable, "-m", "distbench", *arguments, "--port=0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = next(word for word in server.stdout.readline().split() if word.startswith("http://127.0.0.1:"))
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as reply:
                assert b"Faster but wrong" in reply.read()
            taken = distbench(*arguments, f"--port={urlsplit(address).port}", cwd=real_site, status=2)
            assert "give another --port" in taken.stderr
        finally:
            server.terminate()


def test_asv_compare_needs_no_machine_beside_committed_results(real_site, tmp_path):
    shutil.copytree(real_site.parent / "results", tmp_path / "results")
    shutil.copy(real_site.parent / "asv.conf.json", tmp_path)
    command("asv", "machine", "--yes", cwd=tmp_path, HOME=str(tmp_path))
    [mine] = set(json.loads((tmp_path / ".asv-machine.json").read_text())) - {"version"}
    (tmp_path / "results" / mine).mkdir()
    for path in COMMITTED.glob("*.json"):
        (tmp_path / "results" / mine / path.name).write_text(path.read_text().replace(COMMITTED.name, mine))
    done = command("asv", "compare", "keras-3.10.0", "keras-3.8.0", cwd=tmp_path, HOME=str(tmp_path))
    assert "track_severity" in done.stdout
