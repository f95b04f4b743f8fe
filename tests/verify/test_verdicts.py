from collections import Counter

import pytest
import typer

from earmark.cli.verify import _report
from earmark.tools.verify.checker import Fault, Step
from earmark.tools.verify.model import Answer, RacedCall
from earmark.tools.verify.racing import Verdict


@pytest.mark.parametrize(("why", "code"), [("undecided: too many", 6), ("double booking: twice", 1)])
def test_a_history_that_cannot_be_decided_is_not_a_broken_promise(why, code):
    fault = Fault(Step(RacedCall("read", "a"), Answer("ok"), 0, 1), why)
    with pytest.raises(typer.Exit) as ended:
        _report(Verdict(Counter(ok=1), [fault]), "native", None, False)
    assert ended.value.exit_code == code
