"""Finds what a user means by a name, or says what they may have meant."""

import pyarrow.compute as pc

from kglib.errors import InputError
from kglib.graph.index import Dictionary
from kglib.io.readers.names import clean_name

SUGGESTIONS = 3


def unknown_name(dictionary: Dictionary, name: str, kind: str) -> str:
    """`The graph has no entity 'Tim'. Did you mean 'Tom'?`"""
    matches = [match for texts in (dictionary.names, dictionary.labels) for match in texts.closest(name, SUGGESTIONS)]
    numbers = list(dict.fromkeys(number for _, number in sorted(matches, key=lambda match: -match[0])))[:SUGGESTIONS]
    hint = f" Did you mean {_choices(dictionary, numbers)}?" if numbers else ""
    return f"The graph has no {kind} {name!r}.{hint}"


def resolve(dictionary: Dictionary, text: str, kind: str) -> int:
    """The id of a name, or of a label that only one name has."""
    for spelling in (text, clean_name(text)):
        if (number := dictionary.find(spelling)) < len(dictionary):
            return number
    labelled = pc.indices_nonzero(pc.equal(dictionary.labels.array, clean_name(text))).to_pylist() if text else []
    if len(labelled) > 1:
        some = _choices(dictionary, labelled[:SUGGESTIONS])
        raise InputError(f"{text!r} labels {len(labelled)} names; ask with one, such as {some}.")
    if not labelled:
        raise InputError(unknown_name(dictionary, text, kind))
    return labelled[0]


def _choices(dictionary: Dictionary, numbers: list[int]) -> str:
    pairs = ((dictionary.names[number], dictionary.labels[number]) for number in numbers)
    return " or ".join(f"{name!r} ({label})" if label else repr(name) for name, label in pairs)
