"""Users' own files as stacks, however they were saved."""

import codecs

import pytest
from helpers import SOUND, distbench
from hypothesis import given
from hypothesis import strategies as st
from scratch_history import commit, git

from distbench.core.errors import StackError
from distbench.stacks.finder import Finder
from distbench.stacks.requirements.files import File
from distbench.stacks.requirements.readers import read

LOCK = '[[package]]\nname = "tensorflow"\nversion = "2.18.0"\n{0}\n[[package]]\nname = "keras"\nversion = "3.7.0"\n{0}'
FILES = {
    "requirements.txt": "tensorflow==2.18.0\nkeras==3.7.0\npandas==2.2.0\n",
    "constraints.txt": "# café\nkeras==3.7.0\ntensorflow==2.18.0\n",
    "pyproject.toml": '[project]\nname = "mine"\ndependencies = ["tensorflow==2.18.0", "keras==3.7.0"]\n',
    "poetry/pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.11"\ntensorflow = "2.18.0"\nkeras = "3.7.0"\n',
    "uv.lock": "version = 1\n" + LOCK.format('source = { registry = "https://example.org/simple" }\n'),
    "poetry.lock": LOCK.format('groups = ["main"]\n'),
    "pylock.toml": 'lock-version = "1.0"\n' + LOCK.format("").replace("[[package]]", "[[packages]]"),
    "environment.yml": "dependencies:\n  - python=3.11\n  - tensorflow=2.18.0\n  - pip:\n    - keras==3.7.0\n",
}
SAVED = {
    "clean": str.encode,
    "BOM": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16, big end": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-16, unmarked": lambda text: text.encode("utf-16-le"),
    "Windows-1252": lambda text: f"# é\n{text}".encode("cp1252"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "comments": lambda text: f"# keras==3.0.0\n\n{text}".replace("\n", "  # tensorflow==2.16.1\n").encode(),
    "letter case": lambda text: text.replace("tensorflow", "TensorFlow").replace("keras", "KERAS").encode(),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def offline(own_cache, local_index):
    """Its index has nothing."""


def write(folder, name, data):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return name


@pytest.mark.parametrize("name", FILES)
def test_each_way_of_saving_gives_the_clean_files_stack(folder, offline, name):
    for way, save in SAVED.items():
        assert Finder().find(write(folder, name, save(FILES[name]))).name == "keras-3.7.0", way


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.txt", "tensorflow[and-cuda] == 2.18\nkeras==3.7.0; python_version > '3'\nkeras==3.4.1; os_name == 'nt'"),
        ("r.txt", "tensorflow_cpu==2.18.0 \\\n  --hash=sha256:00 \\\n  --hash=sha256:11\n  # via x\nkeras===3.7.0"),
        ("r.txt", "-i https://example.org\n-e .\n./local\nmine @ file:///x\n-r sub\\base.txt\nkeras>=3,<4\nnumpy>=1"),
        ("r.in", "tensorflow\n--constraint=sub/base.txt"),
        (
            "p.toml",
            '[project.optional-dependencies]\nml = ["tensorflow==2.18.0", "keras==3.7.0"]\nold = ["keras==3.1"]',
        ),
        ("p.toml", '[tool.setuptools.dynamic]\ndependencies = {file = ["sub/base.txt"]}'),
        (
            "p.toml",
            '[project]\ndependencies = ["tensorflow==2.18.0", "keras==3.1"]\n'
            '[tool.uv]\noverride-dependencies = ["keras==3.7"]',
        ),
        (
            "uv.lock",
            FILES["uv.lock"]
            + '[[package]]\nname = "keras"\nversion = "3.1.0"\nresolution-markers = ["os_name == \'nt\'"]',
        ),
        ("pylock.toml", FILES["pylock.toml"] + "marker = \"'ml' in extras\""),
        ("e.yaml", "dependencies:\n- conda-forge::tensorflow-cpu=2.18.0=cpu_py311\n- keras 3.7.0 pyh\n- libclang=99"),
    ],
)
def test_ways_of_writing_it(folder, offline, name, text):
    write(folder, "sub/base.txt", "-c pins.txt")
    write(folder, "sub/pins.txt", FILES["requirements.txt"])
    assert Finder().find(write(folder, name, text)).name == "keras-3.7.0"


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("p.toml", '[tool.poetry.dependencies]\ntensorflow = "^2.18"', "<3,>=2.18"),
        (
            "p.toml",
            '[tool.poetry.dependencies]\ntensorflow = {version = "~2.18.1", python = ">=3.10,<4"}',
            "<2.19,>=2.18.1",
        ),
        ("e.yml", "dependencies: [tensorflow=2.18]", "==2.18.*"),
        ("e.yml", "dependencies: ['tensorflow >=2.17, <2.19']", "<2.19,>=2.17"),
    ],
)
def test_ranges_of_poetry_and_conda(folder, name, text, wanted):
    assert read(File(folder / write(folder, name, text))).specifiers["tensorflow"] == wanted


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.txt", "keras==3.7.0\ntensorflow-datasets\n# tensorflow", "r.txt names no TensorFlow"),
        ("r.txt", "tensorflow; os_name == 'nt'", "line 1 has it only for os_name"),
        ("r.txt", "tensorflow==2.18.0\nkeras==3.6.0\nKeras==3.7.0", "two different pins of keras: .*line 2.*line 3"),
        ("r.txt", "tensorflow==2.18.0\ntensorflow-cpu==2.19.0", "two different pins of tensorflow"),
        ("r.txt", "tensorflow=2.18", "line 1: 'tensorflow=2.18' is not a requirement"),
        ("r.txt", "tensorflow==2.15.0", "too old"),
        ("r.txt", "-r r.txt", "includes itself"),
        ("r.txt", "-r gone.txt", "cannot read gone.txt"),
        ("r.txt", "tensorflow\n-e git+https://example.org/keras.git#egg=keras", "takes keras from a URL"),
        ("r.txt", b"PK\x03\x04\0\0", "not a text file"),
        ("p.toml", "[project", "not valid TOML"),
        ("p.toml", "project = 3", "is not laid out"),
        ("e.yml", "dependencies: !!python/object/apply:os.mkdir [ran]", "not valid YAML"),
        ("setup.py", "import os; os.mkdir('ran')", "does not read setup.py"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(folder, offline, name, text, cause):
    with pytest.raises(StackError, match=cause):
        Finder().find(write(folder, name, text))
    assert not (folder / "ran").exists()


PIECES = ["tensorflow", "keras", "==", "2.18", "\n", "\\", " ", "-r", "#", ";", "[", "]", "'", '"', "=", ":", "- ", "@"]


@given(st.sampled_from(list(FILES)), st.integers(0, 200), st.lists(st.sampled_from(PIECES), max_size=6))
def test_any_damage_gives_pins_or_a_cause(tmp_path_factory, name, place, pieces):
    folder = tmp_path_factory.getbasetemp()
    write(folder, name, FILES[name][:place] + "".join(pieces) + FILES[name][place:])
    try:
        assert read(File(folder / name)).has_tensorflow
    except StackError as error:
        assert str(error)


def test_a_file_at_a_git_ref_has_its_includes_from_there_too(folder, offline):
    git(folder, "init", "-q", "-b", "main")
    write(folder, "ml/requirements.txt", "-r ../base.txt")
    write(folder, "base.txt", SAVED["PowerShell"](FILES["requirements.txt"]))
    commit(folder, "Pin")
    write(folder, "base.txt", "tensorflow==2.18.0\nkeras==3.8.0")
    for text in ("main:ml/requirements.txt", "ml/requirements.txt@main"):
        done = distbench("resolve", text, cwd=folder)
        assert done.stdout.startswith("# keras-3.7.0\n")
        assert f"{text} is keras-3.7.0 (Keras 3.7.0, TensorFlow 2.18.0)" in done.stderr
    assert Finder().find("ml/requirements.txt").name == "keras-3.8.0"
    assert "new.txt does not exist at main" in distbench("check", "main:new.txt", SOUND, cwd=folder, status=2).stderr
