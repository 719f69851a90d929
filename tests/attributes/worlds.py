"""Small graphs with attributes, indexed without Spark, and a tiny encoder."""

import json
import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kglib.attributes import neighbours
from kglib.attributes.mapped import attributes_of
from kglib.attributes.texts import TEXT_SCHEMA
from kglib.attributes.vectors import in_8_bits, map_vectors, to_binary
from kglib.attributes.word_index import map_vocabulary
from kglib.attributes.word_lists import count_words, encode_words, entity_words
from kglib.graph.index import Index
from kglib.spark.table import groups_of
from tests.graphs import index_of, key_of

COLUMNS = ["description", "born", "died", "height"]


def made_up_words(count, seed=0):
    """Distinct words that are their own stems."""
    draw = random.Random(seed)
    return list(dict.fromkeys("".join(draw.choices("bcdfghklmnprt", k=6)) for _ in range(2 * count)))[:count]


def nearest_of(vectors):
    """The table `neighbours`, by the steps that tasks take."""
    probes = pa.Table.from_batches(neighbours.probes(vectors, neighbours.cell_centres(vectors, 0), range(len(vectors))))
    found = [batch for _, cell in groups_of(probes, "cell") for batch in neighbours.search_cell(vectors, cell)]
    return pa.Table.from_batches(neighbours.merge_cells(pa.Table.from_batches(found)))


def index_with(triples, folder, texts=None, values=None, types=None, vectors=None):
    """Each of the others maps an entity's name: to a text, to its values by attribute, to types, or to a vector."""
    plain, tables = index_of(triples, folder), {}
    find, count = plain.entities.find, len(plain.entities)

    def write(name, table):
        pq.write_table(table, folder / f"{name}.parquet")
        tables[name] = [str(folder / f"{name}.parquet")]

    def index():
        return Index(replace(plain.files, attributes=dict(tables)), plain.folder)

    kinds = ["text", "date", "date", "number"]
    write("attributes", pa.table({"name": COLUMNS, "label": [""] * 4, "kind": kinds, "unit": ["", "", "", "m"]}))
    if texts:
        rows = sorted((find(name), 0, text) for name, text in texts.items())
        write("texts", pa.table(list(zip(*rows, strict=True)), schema=TEXT_SCHEMA))
        words = entity_words(*attributes_of(index()).titles_and_texts(0, count), 0)
        counts = pa.table(count_words(words)).sort_by([("entities", "descending"), ("key", "ascending")])
        write("vocabulary", counts.filter(counts["entities"].to_numpy() > 1))
        write(
            "word_lists", pa.table({"words": encode_words(words, map_vocabulary(tables["vocabulary"], folder / "v"))})
        )
    if values:
        rows = sorted((find(name), COLUMNS.index(key), float(own[key])) for name, own in values.items() for key in own)
        write("values", pa.table(list(zip(*rows, strict=True)), names=["entity", "attribute", "value"]))
    if types:
        stated = [kind for own in types.values() for kind in own]
        names = sorted(set(stated), key=lambda kind: (stated.count(kind), kind))
        columns = {"name": names, "label": names, "key": list(map(key_of, names))}
        write("type_names", pa.table({**columns, "members": list(map(stated.count, names))}))
        rows = sorted((find(name), names.index(kind)) for name, own in types.items() for kind in own)
        write("types", pa.table(list(zip(*rows, strict=True)), names=["entity", "type"]))
    if vectors:
        rows = np.array([vectors[plain.entities.names[entity]] for entity in range(count)])
        write("vectors", pa.table({"vector": to_binary(in_8_bits(rows))}))
        write("neighbours", nearest_of(map_vectors(tables["vectors"], plain.folder / "vectors")))
    return index()


def write_encoder(folder, words, dimensions=32):
    """A folder as encoders are published, whose model gives each of the words a random vector."""
    from onnx import TensorProto, helper, numpy_helper

    vocabulary = {word: number for number, word in enumerate(["[UNK]", *words])}
    table = np.random.default_rng(0).normal(size=(len(vocabulary), dimensions)).astype(np.float32)
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["b", "t"]) for name in ("input_ids", "attention_mask")
    ]
    output = helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["b", "t", dimensions])
    step = helper.make_node("Gather", ["table", "input_ids"], [output.name])
    graph = helper.make_graph([step], "encoder", inputs, [output], [numpy_helper.from_array(table, "table")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    (folder / "onnx").mkdir(parents=True)
    (folder / "onnx" / "model.onnx").write_bytes(model.SerializeToString())
    pieces = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {"type": "WordPiece", **pieces, "vocab": vocabulary},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return dict(zip(vocabulary, table, strict=True))
