import re

import pytest


@pytest.mark.parametrize("command", ["", "apply", "replay", "serve", "host add", "agent run"])
def test_no_help_shows_a_python_type(shell, command):
    assert re.findall(r"<(?:bool|str|int|float|path|list)[^>]*>", shell(f"{command} --help").out) == []


def test_a_flag_shows_the_value_that_it_takes(shell):
    assert re.search(r"--kind +hosts\|claims .*--token-file +FILE", shell("apply -h").out, re.DOTALL)
