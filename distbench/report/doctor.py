"""The report of `distbench doctor`."""

import json

from distbench.core.strategies import TPU_VARIABLE
from distbench.diagnose.doctor.checkup import Checkup, Test
from distbench.diagnose.doctor.facts import IOMMU, TRANSLATING


def configuration(test: Test) -> str:
    """A test's strategy and environment variables, as the user would write them."""
    variables = "".join(f", with {name}={value} set" for name, value in test.variables.items())
    code = test.strategy_code(test.devices)
    leaves_one_out = any(not name.endswith(f":{index}") for index, name in enumerate(test.devices))
    if leaves_one_out and test.devices[0] not in code:
        code += f", with only {', '.join(test.devices)} visible"
    return code + variables


def advice(checkup: Checkup) -> list[str]:
    """Sentences that tell the user what to try, given the tests that failed."""
    lines = [f"{checkup.problem}."] if checkup.problem else []
    failed = [test for test in checkup.tests if test.failed]
    if broken := [test.devices[0] for test in failed if len(test.devices) == 1]:
        lines.append(f"Leave out {', '.join(broken)}: what fails alone is no matter of the strategy.")
    if any(test.on_gpus for test in failed):
        if checkup.facts.get(IOMMU, "").startswith(TRANSLATING):
            lines.append("The IOMMU can block copies between GPUs. Try the kernel option iommu=pt, or switch it off.")
        lines.append("A newer kernel and driver have cured such failures for others.")
    if checkup.tests and checkup.tests[0].devices[0].startswith("CPU"):
        lines.append(f"{checkup.backend.title} sees no GPU, so these were logical CPU devices.")
        if checkup.facts.get("libtpu"):
            lines.append(f"libtpu is installed. To test the TPU, set {TPU_VARIABLE}=local.")
    return lines


def as_text(checkup: Checkup) -> str:
    failed = sum(test.failed for test in checkup.tests)
    problem = f"{failed} of {len(checkup.tests)} tests failed." if failed else "Something is wrong."
    lines = ["Every test that can run here passed." if checkup.healthy else problem]
    lines.append(f"This works: {configuration(checkup.working)}" if checkup.working else "Nothing was found to work.")
    lines += advice(checkup)
    results = {test.name: ": ".join(filter(None, [test.result, test.detail])) for test in checkup.tests}
    for table in filter(None, (results, checkup.facts)):
        width = max(map(len, table))
        lines += ["", *(f"  {name:<{width}}  {value}" for name, value in table.items())]
    return "\n".join(lines)


def as_json(checkup: Checkup) -> str:
    report = {
        "healthy": checkup.healthy,
        "backend": checkup.backend.name,
        "works": checkup.working and configuration(checkup.working),
        "advice": advice(checkup),
        "tests": [
            {"name": test.name, "devices": test.devices, "result": test.result, "detail": test.detail or None}
            for test in checkup.tests
        ],
        "facts": checkup.facts,
    }
    return json.dumps(report, indent=2)
