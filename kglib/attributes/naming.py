"""What an attribute's name says of it."""

import re

NAMING = ("name", "label", "pref label", "title", "full name")


def attribute_name(readable: str) -> str:
    """The last part of a path or an IRI, with spaces between its words."""
    last = readable if " " in readable else re.split(r"[/#]", readable.rstrip("/#"))[-1]
    return re.sub(r"(?<=[a-z])[A-Z]", lambda capital: f" {capital[0].lower()}", last).replace("_", " ")


def plain_name(name: str) -> str:
    """`attribute_name` in lower case, and without a prefix such as `rdf:`."""
    return re.sub(r"^\w+:", "", attribute_name(name)).casefold()


def is_naming(name: str) -> bool:
    """Whether its values are names of their entities. Such attributes are numbered first."""
    return plain_name(name) in NAMING
