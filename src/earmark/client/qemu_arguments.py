"""Host devices in QEMU's own arguments, which libvirt passes on without reading them."""

import re
from collections.abc import Callable, Iterable, Iterator

# QEMU reads [DOMAIN:]BUS:SLOT.FUNCTION as hexadecimal numbers of any length.
_HEX = r"(?:0x)?[0-9a-f]{1,8}"
_ADDRESS = rf"(?:{_HEX}:)?{_HEX}:{_HEX}\.{_HEX}"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# `key=` in a list or after the dots of -set and -global, `"key":` in JSON, and the long form of -global.
_IS = r'(?:=|"\s*:\s*"|,value=)'
_KEY = r"(?<![\w-])"
_END = r'(?=[\\/.]*(?:[,"\s]|$))'
_DEVICE = re.compile(
    rf"(?P<before>{_KEY}(?:host|device){_IS}|nvme://)(?P<address>{_ADDRESS})(?![\w:.])"
    rf'|(?P<key>{_KEY}sysfsdev{_IS})[^,"]{{0,4096}}/(?P<name>{_ADDRESS}|{_UUID}){_END}',
    re.IGNORECASE,
)
_ASSIGNS = re.compile(rf'(?:^\s*|{_KEY}driver{_IS})(?:vfio-pci[\w-]*|(?:kvm-)?pci-assign)(?:[,"\s]|$)')
_SETS_A_PROPERTY = re.compile(r"(?:^|,)property=")


def sources_in(argument: str) -> list[str]:
    """The mdev UUID or PCI address of each host device that an argument names, as sysfs spells it."""
    return [_source(found) for found in _DEVICE.finditer(argument)]


def with_sources(argument: str, replacement: Callable[[str], str]) -> str:
    """The argument with `replacement(source)` in place of each device."""

    def spelt(found: re.Match[str]) -> str:
        source = replacement(_source(found))
        if source == _source(found):
            return found[0]
        before = found["before"] or found["key"]
        if ":" not in source:
            return f"{re.sub('^host', 'sysfsdev', before)}/sys/bus/mdev/devices/{source}"
        return f"{before}/sys/bus/pci/devices/{source}" if found["key"] else f"{before}{source}"

    return _DEVICE.sub(spelt, argument)


def hiding_devices(arguments: Iterable[str]) -> Iterator[str]:
    """The arguments that may give the VM a host device without saying which."""
    arguments = list(arguments)
    assigning = [each for each in arguments if _ASSIGNS.search(each) and not _SETS_A_PROPERTY.search(each)]
    unnamed = [each for each in assigning if not sources_in(each)]
    # -set and -global name a device in an argument of their own.
    named_apart = [each for each in arguments if each not in assigning and sources_in(each)]
    if len(unnamed) > len([each for each in named_apart if "nvme" not in each]):
        yield from unnamed
    yield from (each for each in arguments if each.lstrip("-") == "readconfig")


def _source(found: re.Match[str]) -> str:
    text = (found["address"] or found["name"]).lower()
    if ":" not in text:
        return text
    numbers = [int(number, 16) for number in re.split(r"[:.]", text)]
    return "{:04x}:{:02x}:{:02x}.{:x}".format(*[0, *numbers][-4:])
