"""A frozen text encoder in ONNX, from a folder or the Hugging Face hub. Its libraries are the extra `encoder`."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kglib.arrays import Floats
from kglib.attributes.settings import AttributeSettings
from kglib.errors import SetupError

LIBRARIES = ("faiss", "huggingface_hub", "onnxruntime", "tokenizers")
MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
TOKENIZER_FILE = "tokenizer.json"
TEXTS_AT_ONCE = 16


class EncoderFiles(NamedTuple):
    """An encoder on this machine."""

    model: Path
    tokenizer: Path
    fingerprint: str  # of all that a text's vector depends on


class Encoder:
    """Gives each text the mean of its tokens' vectors, or the model's own `sentence_embedding`. It uses one core."""

    def __init__(self, model: str, tokenizer: str, tokens: int) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        editable = Tokenizer.from_file(tokenizer)
        editable.padding, editable.truncation = None, Truncation(max_length=tokens)
        self._tokenizer = editable.compile()

    def encode(self, texts: Sequence[str]) -> Floats:
        """float32 [texts, dimensions], each of length 1."""
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        order = np.argsort([len(own) for own in tokens], kind="stable")  # texts of one length need no padding
        batches = (order[first : first + TEXTS_AT_ONCE] for first in range(0, len(order), TEXTS_AT_ONCE))
        vectors = np.concatenate([self._run([tokens[row] for row in rows]) for rows in batches])[np.argsort(order)]
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)

    def _run(self, tokens: list[list[int]]) -> Floats:
        mask = np.arange(max(1, *map(len, tokens))) < np.array([len(own) for own in tokens])[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(tokens)
        given = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}
        [found] = self._session.run([self._output], {name: given[name] for name in self._inputs})
        return (found if found.ndim == 2 else (found * mask[:, :, None]).sum(axis=1)).astype(np.float32)


@lru_cache(1)
def load_encoder(model: str, tokenizer: str, tokens: int) -> Encoder:
    """A worker keeps it from task to task."""
    return Encoder(model, tokenizer, tokens)


def find_encoder(settings: AttributeSettings) -> EncoderFiles:
    """Fetch the encoder if need be, and try it. A `SetupError` says what is missing."""
    if missing := [name for name in LIBRARIES if find_spec(name) is None]:
        raise SetupError(f"attributes.encoder needs {', '.join(missing)}; run pip install 'kglib[encoder]'.")
    tokenizer = _find_file(settings.encoder, [TOKENIZER_FILE])
    model = _find_file(settings.encoder, [settings.encoder_file] if settings.encoder_file else MODEL_FILES)
    try:
        Encoder(str(model), str(tokenizer), settings.encoder_tokens).encode(["a trial"])
    except Exception as error:  # neither library has a class of its own for these
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(
            f"{settings.encoder} does not work as a text encoder ({cause}); "
            "give a sentence encoder that was exported to ONNX, such as Xenova/all-MiniLM-L6-v2."
        ) from None
    content = hashlib.sha256(str(settings.encoder_tokens).encode())
    for file in (model, tokenizer):
        with file.open("rb") as stream:
            content.update(hashlib.file_digest(stream, "sha256").digest())
    return EncoderFiles(model, tokenizer, content.hexdigest())


def _find_file(encoder: str, names: Sequence[str]) -> Path:
    """The first of the files that the encoder has."""
    folder = Path(encoder).expanduser()
    for name in names:
        file = folder / name if folder.is_dir() else _download(encoder, name)
        if file and file.is_file():
            return file.absolute()
    if folder.is_dir():
        raise SetupError(f"The encoder's folder {folder} has no {names[0]}; add it, or correct attributes.encoder.")
    raise SetupError(
        f"The encoder {encoder!r} is no folder on the driver, and the Hugging Face hub gave no {names[0]} for it; "
        "correct attributes.encoder or, if the hub cannot be reached, download the model and give its folder."
    )


def _download(model: str, name: str) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return Path(hf_hub_download(model, name))
    except (EntryNotFoundError, OSError, ValueError):
        return None
