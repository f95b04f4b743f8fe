"""Bringing one record to what a task says, and telling what changed."""

import re
from decimal import Decimal

from ansible_collections.earmark.fleet.plugins.module_utils.api import Api, path_of

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([MGTP])(?:i?B)?)?", re.IGNORECASE)
_UNITS = "MGTP"


def given(module, fields):
    """An option that a task leaves out keeps the value that it has."""
    return {field: module.params[field] for field in fields if module.params[field] is not None}


def only(record, fields):
    return {field: record[field] for field in fields if field in record} if record else {}


def texts(module, field):
    """YAML reads `rack: 7` as a number. It also reads `no` as false, which is not what was written."""
    values = module.params[field]
    for key, value in values.items():
        if isinstance(value, (bool, float, list, dict)):
            module.fail_json(msg=f"{field}.{key}: Put the value in quotes, as it is text.")
    return {str(key): None if value is None else str(value) for key, value in values.items()}


def amounts(module, values):
    """Sizes such as 512G, for the classes that end in _MB or _GB. The server judges what is not one."""
    return {key: _amount(module, key, value) for key, value in values.items()}


def _amount(module, resource, value):
    if isinstance(value, dict):
        sizes = only(value, ("total", "reserved", "min_unit", "max_unit", "step_size"))
        return {**value, **{field: _amount(module, resource, size) for field, size in sizes.items()}}
    found = _SIZE.fullmatch(value.strip()) if isinstance(value, str) else None
    if not found or (found[2] and not resource.endswith(("_MB", "_GB"))):
        return value
    amount = Decimal(found[1])
    if found[2]:
        amount *= Decimal(1024) ** (_UNITS.index(found[2].upper()) - _UNITS.index(resource[-2]))
        if amount % 1:
            module.fail_json(msg=f"{resource}: {value} is not a whole number of {resource[-2]}iB.")
    return float(amount) if amount % 1 else int(amount)


def finish(module, noun, before, after, summary):
    """`summary` gives the part of a record that a task can change."""
    diff = {"before": summary(before) if before else {}, "after": summary(after) if after else {}}
    module.exit_json(changed=diff["before"] != diff["after"], diff=diff, **{noun: after})


def converge(module, noun, summary, request):
    """`request` is given the record as it is, or None, and returns the method and the body that set it right.

    The server previews the write, so what counts as a change is for it to say, with all of its defaults.
    """
    api = Api(module)
    path = path_of(f"{noun}s", module.params["name"])
    before = api.find(path)
    after = None
    if module.params["state"] != "absent":
        method, body = request(before)
        after = api.call(method, path, body, dry_run=True)
        if before and summary(after) == summary(before):
            after = before
        elif not module.check_mode:
            after = api.call(method, path, body)
    elif before and not module.check_mode:
        api.call("DELETE", path, tolerate="not_found")
    finish(module, noun, before, after, summary)
