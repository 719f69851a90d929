"""The types of entities: those that facts give, and those that a dump or the schema lists beside the facts."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from kglib.arrays import Flags, Ints, range_positions
from kglib.errors import SettingsError, did_you_mean
from kglib.graph.adjacency import edge_ranges
from kglib.graph.building import append_array, map_array
from kglib.graph.edge_types import backward, forward
from kglib.graph.index import Index, unpack_once
from kglib.graph.wording import Edge
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.statements import RDF_TYPE, RDFS
from kglib.schema.rules import Schema
from kglib.store.files import parquet_batches

TYPE_RELATIONS = (
    *("http://www.wikidata.org/prop/direct/P31", "wdt:P31", "P31"),  # Wikidata's rdf:type only says "item"
    *(RDF_TYPE, "rdf:type", "/type/object/type", "type", "instance_of", "instanceOf", "has_type"),
)
SUBCLASS_RELATIONS = (
    *("http://www.wikidata.org/prop/direct/P279", "wdt:P279", "P279"),
    *(f"{RDFS}subClassOf", "rdfs:subClassOf", "subClassOf", "subclass_of"),
)
LISTED_TYPES = pa.schema({"entity": pa.int32(), "type": pa.int32()})  # by entity; a place in `Schema.listed_types`


def type_relation(relations: Sequence[str], settings: InputSettings) -> str | None:
    """The relation whose facts give entities their types, if there is one."""
    if not settings.type_relation:
        return next((name for name in TYPE_RELATIONS if name in relations), None)
    if settings.type_relation not in relations:
        cure = did_you_mean(settings.type_relation, relations)
        raise SettingsError(f"The graph has no relation {settings.type_relation!r}; correct input.type_relation.{cure}")
    return settings.type_relation


class EntityTypes:
    """A type's id is its id as an entity or, if it is none, a number above those."""

    def __init__(self, index: Index, schema: Schema, listed_files: Sequence[str] = ()) -> None:
        self._index, self._schema, self._files = index, schema, listed_files
        self.edge_type = forward(index.relations.find(schema.type_relation)) if schema.type_relation else None
        hierarchy = index.relations.find_all(pa.array(SUBCLASS_RELATIONS))
        self._subclass_relations = hierarchy[hierarchy < len(index.relations)]
        as_entities, count = self._find(schema.listed_types), len(index.entities)
        self._listed_ids = np.where(as_entities < count, as_entities, count + np.arange(len(as_entities)))
        self._listed_by_name = dict(zip(schema.listed_types, self._listed_ids.tolist(), strict=True))

    def ids(self, classes: Iterable[str]) -> Ints:
        """Of those classes that can have members."""
        names = list(classes)
        found = self._find(names)
        listed = [self._listed_by_name[name] for name in names if name in self._listed_by_name]
        return np.union1d(found[found < len(self._index.entities)], np.array(listed, np.int64))

    def and_below(self, types: Ints) -> Ints:
        """With those that stored facts make their subclasses."""
        return self._closure(types, backward(self._subclass_relations))

    def and_above(self, types: Ints) -> Ints:
        """With those that stored facts make their superclasses."""
        return self._closure(types, forward(self._subclass_relations))

    def _closure(self, types: Ints, edge_types: Ints) -> Ints:
        graph, fresh = self._index.graph, types[types < len(self._index.entities)]
        while len(fresh) and len(edge_types):
            edges = np.concatenate([range_positions(*edge_ranges(graph, fresh, own))[1] for own in edge_types])
            fresh = np.setdiff1d(graph.neighbour[edges], types)
            types = np.union1d(types, fresh)
        return types

    def name(self, number: int) -> str:
        """Of a type."""
        entities = self._index.entities
        return entities.names[number] if number < len(entities) else self._schema.listed_types[number - len(entities)]

    def of(self, entities: Ints) -> tuple[Ints, Ints]:
        """A pair for each type of each entity: the entity's place among those given, and the type."""
        rows, types = self.listed(entities)
        if self.edge_type is None:
            return rows, types
        more_rows, edges = range_positions(*edge_ranges(self._index.graph, entities, self.edge_type))
        return np.append(rows, more_rows), np.append(types, self._index.graph.neighbour[edges])

    def listed(self, entities: Ints) -> tuple[Ints, Ints]:
        """Like `of`, for the types that are no facts."""
        owners, types = self._listed
        wanted = entities.astype(owners.dtype)  # else NumPy would convert all of `owners`
        rows, places = range_positions(np.searchsorted(owners, wanted), np.searchsorted(owners, wanted, side="right"))
        return rows, self._listed_ids[types[places]]

    def have(self, entities: Ints, types: Ints) -> Flags:
        """Which entities have one of the types."""
        rows, own = self.of(entities)
        return np.bincount(rows[np.isin(own, types)], minlength=len(entities)) > 0

    def facts(self, entity: int) -> list[Edge]:
        """The stored facts that give an entity its types."""
        if self.edge_type is None:
            return []
        types = self._index.graph.neighbours(entity, self.edge_type).tolist()
        return [Edge(entity, self.edge_type, number) for number in types]

    def _find(self, names: Sequence[str]) -> Ints:
        return self._index.entities.find_all(pa.array(names, pa.string())) if names else np.zeros(0, np.int64)

    @cached_property
    def _listed(self) -> list[Ints]:
        def unpack(target: Path) -> None:
            for name in LISTED_TYPES.names:
                (target / name).touch()
            for batch in parquet_batches(self._files):
                for name in LISTED_TYPES.names:
                    append_array(target / name, batch[name].to_numpy(), np.int32)

        if not self._files:
            return [np.zeros(0, np.int32)] * 2
        folder = unpack_once(self._index.folder / "listed-types", unpack)
        return [map_array(folder / name, np.int32) for name in LISTED_TYPES.names]
