"""Reading and changing a domain definition, so that all that is not touched stays as it was written."""

import re
from collections.abc import Iterator
from xml.dom import minidom
from xml.dom.minidom import Document, Element
from xml.parsers.expat import ExpatError

from earmark.errors import InvalidInput
from earmark.files.text import decode_text

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_BYTES = {"b": 1, "bytes": 1} | {
    f"{letter}{suffix}": base**power
    for power, letter in enumerate("kmgtpe", start=1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}


def parse(xml: str | bytes) -> tuple[Document, Element]:
    decoded = xml if isinstance(xml, str) else decode_text(xml, "The domain definition", among=None)
    try:
        document = minidom.parseString(decoded.lstrip())
    except (ExpatError, ValueError, LookupError) as error:
        raise InvalidInput(f"The domain definition is not well-formed XML: {error}.") from None
    root = document.documentElement
    if document.doctype is not None:
        raise InvalidInput("The domain definition has a DOCTYPE, which libvirt's never have.")
    if root is None or root.tagName != "domain":
        raise InvalidInput("Expected a libvirt definition, with <domain> at the top.")
    return document, root


def written(document: Document) -> str:
    return "".join(f"{node.toxml()}\n" for node in document.childNodes)


def children(node: Document | Element, *path: str) -> Iterator[Element]:
    for child in node.childNodes:
        if isinstance(child, Element) and child.tagName == path[0]:
            yield from children(child, *path[1:]) if path[1:] else (child,)


def text(root: Element, tag: str) -> str:
    nodes = (node for child in children(root, tag) for node in child.childNodes)
    return "".join(node.data for node in nodes if isinstance(node, minidom.Text)).strip()


def number(digits: str) -> int:
    try:
        return int(digits, 16 if digits.lower().startswith("0x") else 10)
    except ValueError:
        raise InvalidInput(f"The domain definition has {digits[:40]!r} where a number belongs.") from None


def mebibytes(root: Element, tag: str) -> int:
    for size in children(root, tag):
        unit = _BYTES.get(size.getAttribute("unit").lower(), 1024)
        return -(-number(text(root, tag) or "0") * unit // 2**20)
    return 0


def element(document: Document, tag: str, **attributes: str) -> Element:
    node = document.createElement(tag)
    for key, value in attributes.items():
        node.setAttribute(key, _NOT_XML.sub("\ufffd", value))
    return node


def section(document: Document, root: Element, tag: str) -> Element:
    """The root's child with this tag, which is made if there is none."""
    found = next(children(root, tag), None)
    if found is None:
        found = document.createElement(tag)
        append(document, root, found)
    return found


def append(document: Document, parent: Element, node: Element) -> None:
    """Add a last child, on a line of its own."""
    indent = "\n" + "  " * _depth(parent)
    last = parent.lastChild
    if not (isinstance(last, minidom.Text) and last.data.isspace()):
        last = parent.appendChild(document.createTextNode(indent))
    parent.insertBefore(document.createTextNode(f"{indent}  "), last)
    parent.insertBefore(node, last)


def remove(node: Element) -> None:
    parent = node.parentNode
    before = node.previousSibling
    assert isinstance(parent, Element)
    if isinstance(before, minidom.Text) and before.data.isspace():
        parent.removeChild(before)
    parent.removeChild(node)


def set_text(document: Document, node: Element, value: str) -> None:
    for child in list(node.childNodes):
        node.removeChild(child)
    node.appendChild(document.createTextNode(value))


def drop_attributes(node: Element, *keys: str) -> None:
    for key in filter(node.hasAttribute, keys):
        node.removeAttribute(key)


def _depth(node: Element) -> int:
    parent = node.parentNode
    return 1 + _depth(parent) if isinstance(parent, Element) else 0
