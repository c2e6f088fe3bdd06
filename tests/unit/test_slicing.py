"""The part of a workload's code that goes into a standalone script."""

import textwrap

from distbench.diagnose.repro.slicing import slice_workload


def test_a_slice_runs_alone_and_holds_only_what_is_needed(tmp_path):
    files = {
        "tools/__init__.py": "",
        "tools/sizes.py": "SIZE = 2\nUNUSED = 9\ndef train(SIZE=SIZE):\n    return SIZE\n",
        "tools/rates.py": "RATE = 4\n",
        "stars.py": "import math\nROOT = math.sqrt(9)\n",
        "other.py": "SIZE = 5\ndef size():\n    return SIZE\n",
        "mine.py": """
            import json
            import tools.sizes
            import tools.rates
            from distbench import Workload as Base
            from other import size as other_size
            from stars import *

            SIZE = 7
            SEEN = []
            SEEN.append(1)

            class Mine(Base):
                def data(self):
                    return SIZE, tools.sizes.train(), other_size(), ROOT, SEEN, tools.rates.RATE

            class Unused(Mine):
                pass

            if __name__ == "__main__":
                raise SystemExit
        """,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))
    found = slice_workload(tmp_path / "mine.py", "Mine", {"train"})
    names = {"Workload": object, "train": "the script's own"}
    exec("\n".join([*found.imports, found.code]), names)
    assert names[found.name]().data() == (7, 2, 5, 3.0, [1], 4)
    assert names["train"] == "the script's own"
    assert not {"json", "UNUSED", "Unused"} & names.keys()
