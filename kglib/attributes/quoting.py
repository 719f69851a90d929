"""Quotes an entity's texts in evidence."""

import numpy as np
import pyarrow as pa

from kglib.attributes.mapped import Attributes
from kglib.attributes.naming import attribute_name
from kglib.attributes.words import words_of

WORDS_BEFORE, WORDS_AFTER, OPENING_WORDS = 3, 1, 8
LONGEST_QUOTE = 70


def _excerpt(text: str, spans: np.ndarray, first: int, last: int) -> str:
    """From the word `first` to the word `last`, in quotation marks."""
    content = text.encode()
    start, end = spans[first, 0] if first > 0 else 0, spans[last, 1] if last < len(spans) - 1 else len(content)
    quote = content[start:end].decode()
    ending = "…" if end < len(content) or len(quote) > LONGEST_QUOTE else ""
    return f'"{"…" if start else ""}{quote[:LONGEST_QUOTE]}{ending}"'


def mention(attributes: Attributes, entity: int, other: int) -> tuple[str, str] | None:
    """The attribute of an entity whose text best names the other, and the place where it does."""
    rows = attributes.titles_and_texts(entity, entity + 1)[1]
    title = words_of(attributes.titles_and_texts(other, other + 1)[0]).key
    words, best, found = words_of(rows["text"].combine_chunks()), 0, None
    for number, row in enumerate(rows.to_pylist()):
        own = slice(words.start[number], words.start[number + 1])
        matches = words.key[own, None] == title
        for first in np.flatnonzero(matches.any(axis=1)).tolist():
            window = matches[first : first + len(title) + 1]
            if (count := int(window.any(axis=0).sum())) > best:
                last = first + int(window.argmax(axis=0).max())
                quote = _excerpt(row["text"], words.span[own], first - WORDS_BEFORE, last + WORDS_AFTER)
                best, found = count, (attribute_name(attributes.columns[row["attribute"]].readable), quote)
    return found


def opening(attributes: Attributes, entity: int) -> str | None:
    """How an entity's longest text begins, if it has one."""
    texts = attributes.titles_and_texts(entity, entity + 1)[1]["text"].to_pylist()
    if not texts:
        return None
    text = max(texts, key=len)
    return _excerpt(text, words_of(pa.array([text])).span, 0, OPENING_WORDS - 1)
