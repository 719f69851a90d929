"""One spelling for names that look the same. Every reader applies it to every name."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BLANKS = " \t\r\n"
WIDE_OR_INVISIBLE_BLANKS = "\u3000\u200b\ufeff"
FIRST_COMBINING_BYTE = 0xCC  # in UTF-8; the Latin letters, which come before, are composed already
NO_BREAK_SPACES = re.compile("[\u00a0\u2007\u202f]")


def clean_name(name: str) -> str:
    """The name in Unicode's composed form (NFC), with plain spaces for no-break ones, and none at its ends."""
    return unicodedata.normalize("NFC", NO_BREAK_SPACES.sub(" ", name)).strip(BLANKS + WIDE_OR_INVISIBLE_BLANKS)


def clean_names(names: pa.Array) -> pa.Array:
    """`clean_name` for an array of strings, which may hold nulls."""
    content = text_bytes(names)
    if content.min(initial=127) <= ord(" "):
        names = pc.ascii_trim(names, BLANKS)
    highest = content.max(initial=0)
    if highest <= 127 or (highest < FIRST_COMBINING_BYTE and b"\xc2\xa0" not in content.tobytes()):
        return names
    # In Python, since `pc.utf8_normalize` does not compose in all the pyarrow releases that we support.
    not_ascii = pc.invert(pc.string_is_ascii(names)).fill_null(False)
    encoded = names.filter(not_ascii).dictionary_encode()
    cleaned = pa.array([clean_name(name) for name in encoded.dictionary.to_pylist()], names.type)
    return pc.replace_with_mask(names, not_ascii, cleaned.take(encoded.indices))


def clean_labels(labels: pa.Array) -> pa.Array:
    """Labels are cleaned like names, and put on one line with single spaces."""
    return pc.replace_substring_regex(clean_names(labels), r"\s\s+|[\t\r\n\f]", " ")


def text_bytes(texts: pa.Array) -> np.ndarray:
    """The bytes behind an array of strings, to rule out a character quickly. A slice has those of its whole array."""
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8)
