"""A workload imports the user's project from its source, and the project's modules count as its own."""

import subprocess
import sys
from dataclasses import replace

import pytest

from distbench.backends import DEFAULT_BACKEND
from distbench.diagnose.repro.slicing import slice_workload
from distbench.project.layout import source_folders
from distbench.project.sources import local_files
from distbench.project.versions import file_version, workload_version
from distbench.store.recognition import recognise_earlier_versions
from distbench.store.store import Store

WORKLOAD = """
from distbench import Workload
from shop.sizes import BATCH

class Mine(Workload):
    batch_size = BATCH
    def model(self): pass
    def data(self): pass
"""

LOAD = """
import pathlib, sys
from distbench.runtime.loading import load_workloads
print(load_workloads(pathlib.Path(sys.argv[1]))["Mine"].batch_size)
"""

# Each layout's build files, and the folder of its package `shop`.
LAYOUTS = {
    "src": ({"pyproject.toml": ""}, "src/shop"),
    "top of a repository": ({".git/HEAD": ""}, "shop"),
    "broken build files": ({"pyproject.toml": "[", "setup.cfg": "?", "setup.py": "("}, "src/shop"),
    "odd values": ({"pyproject.toml": "tool.setuptools = {package-dir = 1, packages = ['shop']}"}, "src/shop"),
    "a project within": ({"pyproject.toml": "", "checks/pyproject.toml": ""}, "src/shop"),
    "package-dir": ({"pyproject.toml": "tool.setuptools.package-dir.'' = 'lib'"}, "lib/shop"),
    "one package's dir": ({"pyproject.toml": "tool.setuptools.package-dir.shop = 'lib/shop'"}, "lib/shop"),
    "renamed": ({"pyproject.toml": "tool.setuptools.package-dir.shop = 'code'"}, "code"),
    "find": ({"pyproject.toml": "tool.setuptools.packages.find.where = ['lib']"}, "lib/shop"),
    "poetry": ({"pyproject.toml": "tool.poetry.packages = [{include = 'shop', from = 'lib'}]"}, "lib/shop"),
    "hatch": ({"pyproject.toml": "tool.hatch.build.targets.wheel.packages = ['lib/shop']"}, "lib/shop"),
    "pdm": ({"pyproject.toml": "tool.pdm.build.package-dir = 'lib'"}, "lib/shop"),
    "workspace": ({"pyproject.toml": "tool.uv.workspace.members = ['libs/*']"}, "libs/one/src/shop"),
    "setup.cfg": ({"setup.cfg": "[options]\npackage_dir =\n    = lib"}, "lib/shop"),
    "setup.py": ({"setup.py": "setup(package_dir={'': 'lib'})"}, "lib/shop"),
}


def loaded_batch_size(file, cwd):
    return int(subprocess.check_output([sys.executable, "-B", "-P", "-c", LOAD, file], cwd=cwd))


@pytest.mark.parametrize("is_namespace", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_project_loads_and_counts_for_the_version_and_for_repro(tmp_path, write, layout, is_namespace):
    build_files, package = LAYOUTS[layout]
    write(build_files | {"checks/mine.py": WORKLOAD, f"{package}/sizes.py": "from .base import BATCH"})
    write({f"{package}/base.py": "BATCH = 7"} | ({} if is_namespace else {f"{package}/__init__.py": ""}))
    file = tmp_path / "checks" / "mine.py"
    assert loaded_batch_size(file, tmp_path.parent) == 7
    assert "BATCH = 7" in slice_workload(file, "Mine", ()).code
    before = workload_version(file, "Mine", "method"), file_version(file)
    write({f"{package}/base.py": "BATCH = 80"})
    assert {workload_version(file, "Mine", "method"), file_version(file)}.isdisjoint(before)


def test_without_build_files_the_working_folder_is_the_project(tmp_path, write):
    write({"checks/mine.py": WORKLOAD, "src/shop/sizes.py": "BATCH = 7"})
    assert loaded_batch_size(tmp_path / "checks" / "mine.py", tmp_path) == 7


def test_a_workload_in_a_namespace_package_may_import_relatively(tmp_path, write):
    write(
        {"setup.cfg": "", "src/shop/checks/mine.py": WORKLOAD.replace("shop.", ".."), "src/shop/sizes.py": "BATCH = 7"}
    )
    assert loaded_batch_size(tmp_path / "src/shop/checks/mine.py", tmp_path) == 7


def test_the_source_wins_over_an_installed_copy_but_not_over_python(tmp_path, write):
    code = "import colorsys\n" + WORKLOAD.replace("shop.sizes", "iniconfig")
    write({"setup.cfg": "", "checks/mine.py": code, "src/iniconfig.py": "BATCH = 7", "colorsys.py": "1 / 0"})
    file = tmp_path / "checks" / "mine.py"
    assert loaded_batch_size(file, tmp_path) == 7
    assert [each.name for each in slice_workload(file, "Mine", ()).files] == ["mine.py", "iniconfig.py"]


def test_a_checkout_of_keras_and_what_lies_above_the_repository_are_no_part_of_it(tmp_path, write):
    write({"pyproject.toml": "", "fork/.git": "", "fork/keras/__init__.py": "", "fork/checks/mine.py": ""})
    assert [each.path for each in source_folders(tmp_path / "fork/checks")] == [tmp_path / "fork/checks"]


def test_records_from_before_the_project_counted_are_recognised_until_it_is_edited(tmp_path, write, record):
    """Such a workload put src/ on the import path itself."""
    write({"mine.py": "import sys\nsys.path.append('src')\n" + WORKLOAD})
    file, method = tmp_path / "mine.py", DEFAULT_BACKEND.method_version
    earlier = workload_version(file, "Mine", method)
    store = Store(tmp_path / "results", "machine")
    store.put(replace(record, workload="Mine", version=earlier))
    write({"src/shop/sizes.py": "BATCH = 7"})
    [alias] = recognise_earlier_versions(store, [file])
    assert (alias.alias, alias.version) == (earlier, workload_version(file, "Mine", method))
    write({"src/shop/sizes.py": "BATCH = 80"})
    assert recognise_earlier_versions(store, [file]) == []
    assert store.aliases.resolve("Mine", earlier) != workload_version(file, "Mine", method)


def test_a_checkout_of_keras_around_the_workload_is_not_its_code(tmp_path, write):
    write({".git/HEAD": "", "keras/__init__.py": "", "sizes.py": "", "mine.py": "import keras, sizes"})
    assert [each.name for each in local_files(tmp_path / "mine.py")] == ["mine.py", "sizes.py"]
