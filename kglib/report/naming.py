"""What a page calls things: by their labels or else, for IRIs and Freebase's properties, by their last parts."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from urllib.parse import unquote

IRI = re.compile(r"https?://[^/\s]+/(?:\S*[/#])?([^/#\s]+)/?")
PROPERTY = r"\^?(?:/\w+){3,}"
PROPERTIES = re.compile(rf"{PROPERTY}(?:\.{PROPERTY})?")  # two, where a mediator was folded
WORD = re.compile(r"[^\s—→←,;]+")  # as evidence sets names apart
LONGEST_NAME = 120


def short_name(name: str, parts: int = 1) -> str:
    """`place of birth` for `/people/person/place_of_birth`, and `Q937` for its IRI. Other names stay whole."""
    if iri := IRI.fullmatch(name):
        return unquote(iri[1]) if parts == 1 else name
    if PROPERTIES.fullmatch(name):
        first, *others = (path.split("/") for path in name.split("."))
        return " › ".join([": ".join(first[-parts:]), *(path[-1] for path in others)]).replace("_", " ")
    return name


def titles_of(entities: Collection[str], relations: Collection[str], labels: Mapping[str, str]) -> dict[str, str]:
    """By name, where it differs from the name. Things without labels are shortened only while they stay distinct."""
    titles: dict[str, str] = {}
    for names in (entities, relations):
        left = [name for name in names if name not in labels]
        for parts in (1, 2):
            short = {name: short_name(name, parts) for name in left}
            uses = Counter(short.values())
            titles |= {name: title for name, title in short.items() if uses[title] == 1 and title != name}
            left = [name for name in left if uses[short[name]] > 1]
    return titles | dict(labels)


def retitle(text: str, titles: Mapping[str, str]) -> str:
    """A sentence of evidence, with titles for the IRIs and properties that it spells out."""
    return WORD.sub(lambda word: titles.get(word[0], word[0]) if "/" in word[0] else word[0], text)


def brief(name: str, length: int = LONGEST_NAME) -> str:
    """Keeps the end, which is what tells IRIs and Freebase properties apart."""
    return name if len(name) <= length else f"{name[: length // 4]}…{name[length // 4 + 1 - length :]}"
