"""The values of `resources`, `required`, `member_of` and `in_tree`. Clients match the errors' words."""

from earmark.core.model import Amounts, Filter
from earmark.errors import InvalidInput
from earmark.openstack.placement import versions
from earmark.openstack.placement.routing import Query
from earmark.openstack.placement.shapes import as_uuid

_INVALID = "Invalid query string parameters"
_ANY_OF = "in:"
_ANY_FORM = "in:HW_CPU_X86_VMX,CUSTOM_MAGIC"


def resources_in(value: str) -> Amounts:
    amounts = {}
    for entry in value.split(",") if value.strip() else ["empty string"]:
        if entry.count(":") != 1:
            raise InvalidInput(
                "Badly formed resources parameter. Expected resources query string parameter in form: "
                f"?resources=VCPU:2,MEMORY_MB:1024. Got: {entry}."
            )
        name, amount = entry.split(":")
        try:
            amounts[name] = int(amount)
        except ValueError:
            detail = f"Requested resource {name} expected positive integer amount. Got: {amount}."
            raise InvalidInput(detail) from None
        if amounts[name] < 1:
            raise InvalidInput(f"Requested resource {name} requires amount >= 1. Got: {amount}.")
    return tuple(sorted(amounts.items()))


def traits_in(values: list[str], version: int) -> Filter:
    required: set[tuple[str, ...]] = set()
    forbidden: set[str] = set()
    for value in values if version >= versions.ANY_TRAITS else values[-1:]:
        if value.startswith(_ANY_OF):
            required.add(_any_trait(value, version))
            continue
        for word in (word.strip() for word in value.split(",")):
            if not word.lstrip("!") or (word[0] == "!" and version < versions.FORBIDDEN_TRAITS):
                form = "HW_CPU_X86_VMX," + "!" * (version >= versions.FORBIDDEN_TRAITS) + "CUSTOM_MAGIC"
                raise _malformed_traits(form, value, empty=not word.lstrip("!"))
            if word[0] == "!":
                forbidden.add(word.lstrip("!"))
            else:
                required.add((word,))
    return Filter(tuple(sorted(required)), tuple(sorted(forbidden)))


def _any_trait(value: str, version: int) -> tuple[str, ...]:
    names = sorted({name.strip() for name in value.removeprefix(_ANY_OF).split(",")})
    if version < versions.ANY_TRAITS:
        objection = "only supported since microversion 1.39"
    elif not all(names):
        raise _malformed_traits(_ANY_FORM, value, empty=True)
    elif any(name[0] == "!" for name in names):
        objection = "does not support forbidden traits"
    else:
        return tuple(names)
    raise InvalidInput(f"{_INVALID}: The format '{_ANY_FORM}' {objection}. Got: {value}")


def _malformed_traits(form: str, value: str, *, empty: bool) -> InvalidInput:
    got = "Got an empty trait in" if empty else "Got"
    return InvalidInput(
        f"{_INVALID}: Expected 'required' parameter value of the form: {form}. {got}: {value}"
    )


def contradictions(traits: Filter) -> list[str]:
    """The requirements that the same filter forbids."""
    return [", ".join(names) for names in traits.required if set(names) <= set(traits.forbidden)]


def aggregates_in(query: Query, key: str, version: int) -> Filter:
    values = query.lists.get(key, [])
    if len(values) > 1 and version < versions.REPEATED_MEMBER_OF:
        raise InvalidInput(f"Multiple {key} parameters are not supported")
    required: set[tuple[str, ...]] = set()
    forbidden: set[str] = set()
    for value in values:
        uuids = _aggregates(value)
        if not value.startswith("!"):
            required.add(uuids)
        elif version >= versions.FORBIDDEN_AGGREGATES:
            forbidden.update(uuids)
        else:
            raise InvalidInput(f"Forbidden {key} parameters are not supported in the specified microversion")
    return Filter(tuple(sorted(required)), tuple(sorted(forbidden)))


def _aggregates(value: str) -> tuple[str, ...]:
    listed = value.removeprefix("!")
    if "," in listed and not listed.startswith(_ANY_OF):
        raise InvalidInput(
            "Multiple values for 'member_of' must be prefixed with the 'in:' or '!in:' keyword using the "
            f"valid microversion. Got: {value}"
        )
    uuids = sorted(set(listed.removeprefix(_ANY_OF).split(",")))
    for uuid in uuids:
        if as_uuid(uuid) is None:
            raise InvalidInput(
                f"{_INVALID}: Expected 'member_of' parameter to contain valid UUID(s). Got: {uuid}"
            )
    return tuple(uuids)


def tree_in(value: str) -> str:
    if (uuid := as_uuid(value.strip())) is None:
        raise InvalidInput(f"{_INVALID}: Expected 'in_tree' parameter to be a format of uuid. Got: {value}")
    return uuid
