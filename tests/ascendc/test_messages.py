"""Every fault that the machine can see has its words, and they name only values that it has."""

import pytest

from npu_ops.ascendc import checks
from npu_ops.ascendc.checks.messages import catalogue
from npu_ops.ascendc.machine.faults import FaultKind
from tests.ascendc.records import Bench

OWN_WORDING = (FaultKind.TRAP, FaultKind.UNSUPPORTED)


@pytest.mark.parametrize(
    "fault", [each for each in FaultKind if each >= FaultKind.UB_RANGE and each not in OWN_WORDING]
)
def test_a_fault_becomes_one_finding_of_whole_sentences(fault):
    machine = Bench().machine
    machine.sight(fault, 1, 2, 0, buffer=machine.whole_ub)
    machine.state["stopped"] = 1
    (finding,) = checks.examine(machine, None, {}).findings
    assert finding.message.endswith(".") and "{" not in finding.message


def test_an_entry_holds_only_whole_sentences():
    for key, entry in catalogue().items():
        for text in (entry[part] for part in ("fact", "advice") if part in entry):
            assert key == "trap" or (text.endswith(".") and not text[0].islower()), key
