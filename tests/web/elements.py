"""Reads a page without a browser."""

import re
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, SubElement

_VOID = {"input", "meta", "link", "br", "img"}


class Node:
    def __init__(self, element):
        self._element = element

    def __getitem__(self, attribute):
        return self._element.get(attribute)

    @property
    def text(self):
        return " ".join("".join(self._element.itertext()).split())

    @property
    def classes(self):
        return (self["class"] or "").split()

    def all(self, selector):
        """Takes descendants by tag, `#id`, `.class`, `[attribute]` and `[attribute=value]`."""
        found = [self._element]
        for part in selector.split():
            below = (each for element in found for each in element.iterfind(".//*"))
            found = [each for each in dict.fromkeys(below) if _matches(each, part)]
        return list(map(Node, found))

    def one(self, selector):
        (found,) = self.all(selector)
        return found

    def texts(self, selector):
        return [node.text for node in self.all(selector)]


def _matches(element, part):
    def holds(attribute, equals, value, sign, name):
        if attribute:
            return element.get(attribute) == value if equals else attribute in element.attrib
        return (
            name in {"": element.tag, "#": element.get("id", ""), ".": element.get("class", "")}[sign].split()
        )

    return all(holds(*each) for each in re.findall(r"\[([\w-]+)(=?)([^\]]*)\]|([#.]?)([\w-]+)", part))


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("document")]

    def handle_starttag(self, tag, attrs):
        element = SubElement(self.open[-1], tag, {name: value or "" for name, value in attrs})
        if tag not in _VOID:
            self.open.append(element)

    def handle_endtag(self, tag):
        while any(element.tag == tag for element in self.open) and self.open.pop().tag != tag:
            pass

    def handle_data(self, data):
        SubElement(self.open[-1], "text-node").text = data


def parsed(html):
    parser = _Parser()
    parser.feed(html)
    return Node(parser.open[0])


def visit(served, address):
    return parsed(served.page(address))
