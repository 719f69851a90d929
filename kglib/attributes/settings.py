"""Settings of attributes."""

from pydantic import Field

from kglib.config import Section


class AttributeSettings(Section):
    """The keys under `attributes`."""

    words: bool = True
    """Learn from the words of labels and texts, wherever the graph has any."""
    types: tuple[str, ...] = ("type", "types", "class", "category", "instance of")
    """The attributes whose values are the entity's types, by the last part of their name, in any case."""
    encoder: str = ""
    """A text encoder in ONNX: a folder, or a model's name on the Hugging Face hub. It needs `kglib[encoder]`."""
    encoder_file: str = ""
    """The model's file within it. By default, the 8-bit `onnx/model_quantized.onnx` or else `onnx/model.onnx`."""
    encoder_tokens: int = Field(default=64, ge=8, le=512)
    """The encoder reads so many tokens of each entity's label and texts."""
