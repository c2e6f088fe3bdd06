"""`check` names the right side of a real change."""

import pytest
from helpers import WORKLOADS, checked

pytestmark = pytest.mark.slow


def test_the_law_of_dense_gradients_shows_that_jax_is_right_about_repeated_tokens(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.distbench]\nslowdown-budget = "1000%"')
    arguments = "keras-3.16.0", "keras-3.16.0,jax", f"--workload={WORKLOADS / 'witnessed.py'}"
    report, cases = checked(*arguments, cwd=tmp_path, status=1)
    [case] = cases.values()
    assert (case["right"], case["blocked_by"]) == ("new", ["changed"])
    assert "only keras-3.16.0 breaks the law `dense`" in case["reference_change"]
    assert "Only a correction blocks" in report["opening"][0]
