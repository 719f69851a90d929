"""Quotes an entity's texts in evidence."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kglib.attributes.mapped import Attributes
from kglib.attributes.naming import attribute_name
from kglib.attributes.words import Words, words_of

WORDS_BEFORE, WORDS_AFTER, OPENING_WORDS = 3, 1, 8
LONGEST_QUOTE = 90
RECENT_ENTITIES = 32  # the answers of one query quote the same texts, each from a compressed block


class Mention(NamedTuple):
    """Where one entity's text has the words of another's title."""

    attribute: str
    quote: str
    together: bool  # whether the words stand side by side


def _excerpt(text: str, spans: np.ndarray, first: int, last: int) -> str:
    """From the word `first` to the word `last`, in quotation marks."""
    content = text.encode()
    start, end = spans[first, 0] if first > 0 else 0, spans[last, 1] if last < len(spans) - 1 else len(content)
    quote = content[start:end].decode()
    ending = "…" if end < len(content) or len(quote) > LONGEST_QUOTE else ""
    return f'"{"…" if start else ""}{quote[:LONGEST_QUOTE]}{ending}"'


@lru_cache(RECENT_ENTITIES)
def _texts_of(attributes: Attributes, entity: int) -> list[tuple[int, str, Words]]:
    """The attribute, text and words of each of an entity's texts, without its own title if they open with it."""
    titles, rows = attributes.titles_and_texts(entity, entity + 1)
    title, texts = words_of(titles).key, []
    for row in rows.to_pylist():
        text, words = row["text"], words_of(pa.array([row["text"]]))
        if 0 < len(title) < len(words.key) and (words.key[: len(title)] == title).all():
            rest = text.encode()[words.span[len(title) - 1, 1] :].decode()
            text = rest[1:].lstrip() if rest[0] in ",:" else f"…{rest.lstrip()}"
            words = words_of(pa.array([text]))
        texts.append((row["attribute"], text, words))
    return texts


def mention(attributes: Attributes, entity: int, other: int) -> Mention | None:
    """The shortest passage of an entity's texts that has the most words of the other's title."""
    title, passages = words_of(attributes.titles_and_texts(other, other + 1)[0]).key, []
    for attribute, text, words in _texts_of(attributes, entity):
        matches = words.key[:, None] == title
        for first in np.flatnonzero(matches.any(axis=1)).tolist():
            count, length = int(matches[first:].any(axis=0).sum()), int(matches[first:].argmax(axis=0).max()) + 1
            quote = _excerpt(text, words.span, first - WORDS_BEFORE, first + length - 1 + WORDS_AFTER)
            name = attribute_name(attributes.columns[attribute].readable)
            passages.append((-count, length, Mention(name, quote, length <= len(title))))
    return min(passages, key=lambda passage: passage[:2])[2] if passages else None


def opening(attributes: Attributes, entity: int) -> str | None:
    """How an entity's longest text begins, if it has one."""
    longest = max(_texts_of(attributes, entity), key=lambda own: len(own[1]), default=None)
    return _excerpt(longest[1], longest[2].span, 0, OPENING_WORDS - 1) if longest else None
