"""A script's changes to files must look to it as they really would, while the real files stay as they are."""

import json
import random
import shutil
import sys
from pathlib import Path

import pytest
from helpers import command

FILES = {"a": "old a", "b": "old b", "d/a": "old d/a", "d/e/a": "old d/e/a"}
PATHS = ["a", "b", "c", "d", "d/a", "d/c", "d/e", "d/e/a", "f", "f/a"]
OPERATIONS = [
    "open({0!r}, 'w').write('new')",
    "open({0!r}, 'a').write('more')",
    "open({0!r}, 'x').write('first')",
    "open({0!r}).read()",
    "os.remove({0!r})",
    "os.mkdir({0!r})",
    "os.makedirs({0!r}, exist_ok=True)",
    "os.rmdir({0!r})",
    "shutil.rmtree({0!r})",
    "os.replace({0!r}, {1!r})",
    "bool(shutil.copy({0!r}, {1!r}))",
    "sorted(os.listdir({0!r}))",
    "Path({0!r}).touch()",
    "sorted(glob.glob('**', recursive=True))",
]

# For each folder, it prints what each operation gives or that it fails, and then every file as it sees them.
PROGRAM = """
import glob, json, os, shutil, sys
from pathlib import Path
from distbench.runtime.programs.redirecting import redirect
from distbench.system.shadow import Shadow

if sys.argv[2:]:
    redirect(Shadow(Path(sys.argv[2]), [Path("/dev")]), [])
seen = []
for folder, operations in json.loads(Path(sys.argv[1]).read_text()).items():
    os.chdir(Path(sys.argv[1]).parent / folder)
    for operation in operations:
        try:
            seen.append([folder, operation, eval(operation)])
        except OSError:
            seen.append([folder, operation, "fails"])
    seen.append({str(each): each.is_file() and each.read_text() for each in sorted(Path().rglob("*"))})
print(json.dumps(seen))
"""


def contents(folder):
    return {each.relative_to(folder): each.is_file() and each.read_text() for each in folder.rglob("*")}


def test_seeded_sequences_of_changes_give_what_the_real_files_give(tmp_path, write):
    draw = random.Random(0)
    plan = {str(at): [draw.choice(OPERATIONS).format(*draw.sample(PATHS, 2)) for _ in range(12)] for at in range(150)}
    write(
        {f"kept/{folder}/{name}": text for folder in plan for name, text in FILES.items()}
        | {"kept/plan": json.dumps(plan)}
    )
    shutil.copytree(tmp_path / "kept", tmp_path / "changed")
    before = contents(tmp_path / "kept")
    real, shadowed = (
        json.loads(command(Path(sys.executable), "-c", PROGRAM, *arguments, cwd=tmp_path).stdout)
        for arguments in ([tmp_path / "changed/plan"], [tmp_path / "kept/plan", tmp_path / "shadow"])
    )
    assert next(((one, other) for one, other in zip(real, shadowed, strict=True) if one != other), None) is None
    assert contents(tmp_path / "kept") == before != contents(tmp_path / "changed")


def test_the_kernel_stops_a_shell_command(tmp_path, write):
    write({"project/data": "precious", "scratch/old": ""})
    program = (
        "import os, pathlib; from distbench.runtime.process.confining import confine_writes\n"
        "if confine_writes([pathlib.Path('scratch')]):\n"
        "    os.system('echo > project/data; rm -rf project scratch/old'); print('confined')"
    )
    if not command(Path(sys.executable), "-c", program, cwd=tmp_path).stdout:
        pytest.skip("this kernel has no Landlock")
    assert contents(tmp_path) == {Path("project"): False, Path("project/data"): "precious", Path("scratch"): False}
