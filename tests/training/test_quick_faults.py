"""A whole check that finds a real fault of Keras, for the quick run of the tests."""

from helpers import checked


def test_moving_to_3_8_0_is_no_go(tmp_path):
    case = "DenseSGD/mirrored-2"
    report, cases = checked("keras==3.10.0", "keras==3.8.0", "--case", case, cwd=tmp_path, status=1)
    assert report["decision"] == "no-go"
    assert (cases[case]["old"]["verdict"], cases[case]["new"]["verdict"]) == ("ok", "nan")
    assert cases[case]["change"] == "regressed"
    assert cases[case]["speed"]["low"] < cases[case]["speed"]["ratio"] < cases[case]["speed"]["high"]
    assert list(tmp_path.iterdir()) == []
