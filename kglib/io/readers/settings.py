"""How input is read. Imports nothing heavy, because every job loads the settings."""

from typing import Literal

from pydantic import Field, field_validator

from kglib.config import Section

LAYOUT = ("format", "separator", "header", "quoted", "columns")
SEPARATOR_NAMES = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
BOOKKEEPING = "common key type kg base freebase dataworld topic_server user pipeline kp_lw"


class InputSettings(Section):
    """The `input` section of the settings."""

    format: Literal["auto", "tsv", "csv", "parquet", "jsonl", "ntriples", "nquads", "turtle", "rdfxml", "freebase"] = (
        "auto"
    )
    """The format of triple files; auto tells it from their first lines."""

    separator: str = "auto"
    """What parts the fields of triple files: auto, tab, comma, semicolon, pipe, space or one ASCII character."""

    header: bool | Literal["auto"] = "auto"
    """Whether a triple file's first row names its columns; auto knows the usual headers."""

    quoted: bool | Literal["auto"] = "auto"
    """Whether quotes around a field are CSV quoting rather than part of the name."""

    columns: tuple[str, ...] = ()
    """The columns of triples, in order (head,tail,relation,-) or by name (head=person,relation=verb,tail=thing)."""

    language: str = "en"
    """The language of the labels and other texts taken from RDF."""

    max_value_characters: int = Field(default=1000, ge=0)
    """A longer literal of RDF or Freebase is cut to this length. 0 keeps no literals but labels."""

    axioms: Literal["schema", "facts"] = "schema"
    """What the RDFS, OWL and SHACL statements among RDF triples are. To complete an ontology, take them as facts."""

    type_relation: str = ""
    """The relation that gives entities their types, for a schema. By default rdf:type, P31, type or the like."""

    bookkeeping_domains: tuple[str, ...] = tuple(BOOKKEEPING.split())
    """The Freebase domains whose properties are dropped."""

    max_mediator_edges: int = Field(default=100, ge=0)
    """A Freebase mediator with more edges stays a node, since folding makes a fact of each pair. 0 folds none."""

    max_malformed_share: float = Field(default=0.001, ge=0, le=1)
    """The share of lines that a job with a quarantine file may set aside."""

    max_malformed_lines: int = Field(default=100_000, ge=0)
    """The number of lines that a job with a quarantine file may set aside."""

    max_line_bytes: int = Field(default=2**20, ge=1, le=2**28)
    """A longer line is refused."""

    driver_bytes: int = Field(default=2**26, ge=0)
    """Input up to this size is parsed without a Spark job. A compressed or Parquet file counts eight times its size."""

    @field_validator("separator")
    @classmethod
    def _one_character(cls, value: str) -> str:
        value = "\t" if value == r"\t" else SEPARATOR_NAMES.get(value.lower(), value)
        if value != "auto" and (len(value) != 1 or not value.isascii() or value in '"\r\n'):
            raise ValueError(f"it must be auto, {', '.join(SEPARATOR_NAMES)} or one ASCII character")
        return value

    def without_layout(self) -> "InputSettings":
        """The settings for queries and labels, which are not laid out like the triples."""
        return InputSettings(**self.model_dump(exclude=set(LAYOUT)))
