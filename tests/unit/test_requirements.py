"""Users' own files as stacks, however they were saved."""

import codecs
import json

import pytest
from helpers import SOUND, distbench
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version
from poetry.core.constraints.version import parse_constraint
from scratch_history import commit, git

from distbench.core.errors import StackError
from distbench.stacks.finder import Finder
from distbench.stacks.requirements.files import File
from distbench.stacks.requirements.poetry import poetry_range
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
    "Pipfile": '[packages]\ntensorflow = "==2.18.0"\nkeras = {version = "==3.7.0"}\n[dev-packages]\npytest = "*"\n',
    "setup.cfg": "[metadata]\nname = mine\n[options]\ninstall_requires =\n  tensorflow==2.18.0\n  keras==3.7.0\n",
    "keras-pins.txt": "tensorflow==2.18.0\nkeras==3.7.0\n",
}
PIPFILE_LOCK = json.dumps(
    {
        "_meta": {"requires": {"python_version": "3.10"}},
        "default": {
            "tensorflow": {"version": "==2.18.0", "hashes": ["sha256:00"]},
            "keras": {"version": "==3.7.0", "markers": "python_version < '3.11'"},
        },
        "develop": {"numpy": {"version": "==1.23.0"}},
    }
)
PROJECT = '[project]\nname = "mine"\ndependencies = ["tensorflow==2.18.0"]\n'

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
        ("e.yml", "dependencies: [tensorflow=2.18.0, \"keras[version='3.7.0']\", jpeg=9e, flatbuffers=1.12, pip]"),
        ("Pipfile.lock", PIPFILE_LOCK),
        ("p.toml", PROJECT + '[project.optional-dependencies]\ntrain = ["keras==3.7.0"]\nlegacy = ["tf-keras"]'),
        ("p.toml", PROJECT + '[project.optional-dependencies]\nall = ["mine[k]"]\nk = ["keras==3.7.0", "mine[all]"]'),
        ("p.toml", '[dependency-groups]\nk = ["keras==3.7"]\nml = ["tensorflow==2.18", {include-group = "k"}]'),
        ("p.toml", '[tool.poetry.dependencies]\ntensorflow = "2.18.0"\nkeras = "3.7.0"\nnumpy = "^2 || ^9"'),
        ("setup.cfg", "[options]\ninstall_requires = file: sub/pins.txt"),
        ("setup.cfg", "[options]\ninstall_requires = tensorflow==2.18.0\n[options.extras_require]\nk = keras==3.7"),
        ("r.txt", "-e ./project[train]"),
        ("r.txt", "-r sub/pins.txt\n-c sub/unused.txt\ngit+https://example.org/tensorflow/addons@keras"),
        ("r.txt", "tensorflow==2.18.0; python_version == '3.10'\nkeras==3.7.0; python_version == '3.10'"),
    ],
)
def test_ways_of_writing_it(folder, offline, name, text):
    write(folder, "sub/base.txt", "-c pins.txt")
    write(folder, "sub/unused.txt", "tf-nightly==2.23.0.dev20261204\ntf-keras==2.18.0")
    write(folder, "project/pyproject.toml", PROJECT + '[project.optional-dependencies]\ntrain = ["keras==3.7.0"]')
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
    assert read(File(folder / write(folder, name, text))).versions("tensorflow").specifiers == wanted


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.txt", "keras==3.7.0\ntensorflow-datasets\n# tensorflow", "r.txt names no TensorFlow"),
        ("r.txt", "tensorflow; os_name == 'nt'", "line 1 has it only for os_name"),
        ("r.txt", "tensorflow==2.18.0\nkeras==3.6.0\nKeras==3.7.0", "two different pins of keras: .*line 2.*line 3"),
        ("r.txt", "tensorflow==2.18.0\ntensorflow-cpu==2.19.0", "two different pins of tensorflow"),
        ("r.txt", "tensorflow=2.18", "line 1: 'tensorflow=2.18' is not a requirement"),
        ("r.txt", "tensorflow==2.11.0", "too old.*nearest stack is tensorflow==2.12.1"),
        ("r.txt", "-r r.txt", "includes itself"),
        ("r.txt", "-r gone.txt", "cannot read gone.txt"),
        ("r.txt", "tensorflow\n-e git+https://example.org/keras.git#egg=keras", "takes keras from a URL"),
        ("r.txt", "tensorflow\ngit+https://example.org/keras-team/keras@v3.8.0", "takes keras from a URL"),
        ("r.txt", "tensorflow\n-e git+git@example.org:me/Keras.git@fix/a", "takes keras from a URL"),
        ("r.txt", "tensorflow\nhttps://example.org/me/keras/archive/refs/tags/v3.8.0.zip", "takes keras from a URL"),
        ("r.txt", "tensorflow\n-e ../keras", "line 2 takes keras from a URL"),
        ("r.txt", "tensorflow\n-e fork", "line 2 takes keras from a URL"),
        ("r.txt", "./wheels/tensorflow_cpu-2.18.0-cp311-cp311-linux_x86_64.whl", "takes tensorflow from a URL"),
        ("Pipfile", '[packages]\ntensorflow = "*"\ne1839a8 = {path = "./fork"}', "takes keras from a URL"),
        ("p.toml", PROJECT + '[tool.uv.sources]\ntensorflow = {git = "https://example.org/a"}', "takes tensorflow"),
        ("r.txt", "tensorflow\n--frobnicate", "line 2: '--frobnicate' is not an option"),
        ("p.toml", PROJECT + '[dependency-groups]\na = ["keras==3.7"]\nb = ["keras==3.8"]', "two different pins"),
        ("p.toml", PROJECT + '[dependency-groups]\na = [{include-group = "a"}]', "fault in its dependency groups"),
        ("p.toml", PROJECT + 'requires-python = ">=3.13"', "has a wheel for Python>=3.13"),
        ("p.toml", '[tool.poetry.dependencies]\ntensorflow = "^two"', "is not a range of versions"),
        ("e.yml", "dependencies: ['python>=3.8,<3.10', tensorflow-deps==2.8.0, pip: [tensorflow-macos]]", "too old"),
        ("e.yml", "dependencies: [python=3.8, tensorflow]", "has a wheel for Python==3.8"),
        ("Pipfile.lock", "{", "not valid JSON"),
        ("setup.cfg", "install_requires = tensorflow", "not a valid setup.cfg"),
        ("r.txt", b"PK\x03\x04\0\0", "not a text file"),
        ("p.toml", "[project", "not valid TOML"),
        ("p.toml", "project = 3", "is not laid out"),
        ("e.yml", "dependencies: !!python/object/apply:os.mkdir [ran]", "not valid YAML"),
        ("setup.py", "import os; os.mkdir('ran')", "does not read setup.py"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(folder, offline, name, text, cause):
    write(folder, "fork/pyproject.toml", '[project]\nname = "Keras"')
    with pytest.raises(StackError, match=cause):
        Finder().find(write(folder, name, text))
    assert not (folder / "ran").exists()


VERSIONS = st.builds("{}.{}.{}".format, st.integers(0, 3), st.integers(0, 3), st.integers(0, 2))
BOUNDS = st.builds(
    lambda operator, version, cut: operator + version[:cut],
    st.sampled_from(["", "^", "~", ">=", "<", "!=", ">", "<="]),
    VERSIONS,
    st.sampled_from([1, 3, 5]),
)
SERIES = st.builds("{}{}.{}.*".format, st.sampled_from(["", "!="]), st.integers(0, 3), st.integers(0, 3))
ALTERNATIVES = st.lists(st.lists(BOUNDS | SERIES, min_size=1, max_size=2).map(",".join), min_size=1, max_size=3)


@given(ALTERNATIVES.map(" || ".join), st.lists(VERSIONS, min_size=10, max_size=10))
def test_a_range_allows_what_poetry_allows(text, versions):
    theirs = parse_constraint(text)
    if theirs.is_empty():
        with pytest.raises(StackError, match="no version satisfies"):
            poetry_range(text, "here")
    else:
        ours = poetry_range(text, "here")
        assert list(map(ours.allows, versions)) == [theirs.allows(parse_constraint(each)) for each in versions]


@given(st.lists(st.integers(16, 22), min_size=1, max_size=3), st.sampled_from(["2.{}", "2.{}.*", ">=2.{0},<2.{0}.9"]))
def test_condas_alternatives_allow_each_and_nothing_between(tmp_path_factory, minors, form):
    file = tmp_path_factory.getbasetemp() / "alternatives.yml"
    file.write_text(f"dependencies: ['tensorflow {'|'.join(map(form.format, minors))} cpu_*']")
    assert {Version(each).minor for each in read(File(file)).framework_minors()} == set(minors)


def test_condas_other_pins_count_under_their_names_on_the_index(folder):
    text = "dependencies: [tensorflow, protobuf=4.25.3, python-flatbuffers=24.3.25=pyh, yaml=0.2.5]"
    listed = {str(each) for each in read(File(folder / write(folder, "e.yml", text))).packages.values()}
    assert listed == {"tensorflow", "protobuf==4.25.3", "flatbuffers==24.3.25", "conda's yaml=0.2.5"}


PIECES = ["tensorflow", "keras", "==", "2.18", "\n", "\\", " ", "-r", "#", ";", "[", "]", "'", '"', "=", ":", "- ", "@"]


@given(st.sampled_from(list(FILES)), st.integers(0, 200), st.lists(st.sampled_from(PIECES), max_size=6))
def test_any_damage_gives_pins_or_a_cause(tmp_path_factory, name, place, pieces):
    folder = tmp_path_factory.mktemp("damaged")
    write(folder, name, FILES[name][:place] + "".join(pieces) + FILES[name][place:])
    try:
        assert read(File(folder / name)).has_tensorflow
    except StackError as error:
        assert str(error)


@given(st.lists(st.sampled_from([*PIECES, "-e ", "-i ", "./", "git+", "https://", "file:", "~", "--", "%00", "a"])))
def test_any_line_gives_pins_or_a_cause(tmp_path_factory, pieces):
    file = tmp_path_factory.getbasetemp() / "line.txt"
    file.write_text("tensorflow\n" + "".join(pieces))
    try:
        assert read(File(file)).has_tensorflow
    except StackError as error:
        assert str(error)


def test_links_and_the_projects_own_folder_are_read_at_the_git_ref(folder, offline, monkeypatch):
    git(folder, "init", "-q", "-b", "main")
    write(folder, "pins/real.txt", "keras==3.7.0\n-e .")
    write(folder, "ml/pyproject.toml", PROJECT)
    (folder / "ml/requirements.txt").symlink_to("../pins/real.txt")
    (folder / "ml/outside.txt").symlink_to("/nowhere.txt")
    commit(folder, "Pin")
    monkeypatch.chdir(folder / "ml")
    assert Finder().find("requirements.txt").name == "keras-3.7.0"
    write(folder, "ml/pyproject.toml", PROJECT.replace("2.18.0", "2.15.0"))
    assert Finder().find("main:requirements.txt").name == "keras-3.7.0"
    with pytest.raises(StackError, match="link to a file outside the repository"):
        Finder().find("main:outside.txt")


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
