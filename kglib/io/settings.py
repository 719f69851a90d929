"""How results are written. Imports nothing heavy, because every job loads the settings."""

from pydantic import field_validator

from kglib.config import Section


class OutputSettings(Section):
    """The `output` section of the settings."""

    base_iri: str | None = None
    """In N-Triples and SPARQL, a name that is no IRI is percent-encoded and put after this one."""

    @field_validator("base_iri")
    @classmethod
    def _absolute_iri(cls, value: str | None) -> str | None:
        if value is None:
            return None
        from pyoxigraph import NamedNode

        base = f"{value}/" if value[-1:].isalnum() else value  # a name must not run into the base's last word
        try:
            NamedNode(f"{base}name")
        except ValueError:
            raise ValueError("it must be an absolute IRI, such as https://example.org/graph/") from None
        return base
