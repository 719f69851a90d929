"""What an attribute's name says of it."""

import re

NAMING = ("name", "label", "pref label", "full name", "title")  # the surest first: a title may be that of a job


def attribute_name(readable: str) -> str:
    """The last part of a path or an IRI, with spaces between its words."""
    is_path = re.fullmatch(r"(/|urn:|\w+://)\S*", readable)
    last = re.split(r"[/#]", readable.rstrip("/#"))[-1] if is_path else readable
    return re.sub(r"(?<=[a-z])[A-Z]", lambda capital: f" {capital[0].lower()}", last).replace("_", " ")


def plain_name(name: str) -> str:
    """`attribute_name` in lower case, and without a prefix such as `rdf:`."""
    return re.sub(r"^\w+:", "", attribute_name(name)).casefold()


def is_naming(name: str) -> bool:
    """Whether its values are names of their entities."""
    return plain_name(name) in NAMING


def naming_order(name: str) -> int:
    """Attributes are numbered in this order, so that an entity's first text is its surest name."""
    return NAMING.index(plain_name(name)) if is_naming(name) else len(NAMING)
