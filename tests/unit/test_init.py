"""`distbench init` leaves existing files alone."""

from helpers import distbench


def test_it_overwrites_nothing(tmp_path):
    (tmp_path / "asv.conf.json").write_text("mine")
    assert "nothing was written" in distbench("init", cwd=tmp_path, status=2).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("asv.conf.json", "mine")]
