"""The base of every group of settings. Each package declares its own; `kglib.settings` joins them in one tree."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Frozen, with no unknown keys. Each field's docstring is what `kglib settings` prints."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )
