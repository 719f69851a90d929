"""The second, parallel pass over a Freebase dump: merges reverse properties and folds mediator nodes."""

from collections.abc import Iterable
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from kglib.columns import PARTS
from kglib.errors import InputError
from kglib.io.locations import Location
from kglib.io.readers.spark_tables import stored
from kglib.io.readers.statements import Kind
from kglib.io.readers.summary import ReadSummary

MACHINE_IDS = ("/m/", "/g/")


def masters_of(pairs: Iterable[tuple[str, ...]]) -> dict[str, str]:
    """The master of each reverse property. Of two that each claim the other, the first by name is the master."""
    masters: dict[str, str] = {}
    paired: set[str] = set()
    for master, reverse in sorted(pairs):
        if master != reverse and not paired & {master, reverse}:
            masters[reverse] = master
            paired |= {master, reverse}
    return masters


def fold_dump(statements: DataFrame, summary: ReadSummary, folder: Location) -> tuple[DataFrame, dict[str, Any]]:
    """The facts of a dump, and the entries of the summary that say what became of its fact lines."""
    masters, mediator_types, without_path = _read_schema(statements, summary)
    reverses = _small_table(statements, ["reverse", "master"], masters.items())
    facts = stored(_merge_reverses(_of_kind(statements, Kind.FACT), reverses), folder / "merged")
    total = distinct = facts.count()
    folded_nodes, folded_edges = 0, 0
    if mediator_types and summary.settings.max_mediator_edges:
        types = _small_table(statements, ["tail"], [(name,) for name in mediator_types])
        typed = _of_kind(statements, Kind.TYPED).join(types, "tail", how="left_semi").select("head")
        named = _of_kind(statements, Kind.LABEL, Kind.NAMED).select("head")
        nodes = typed.join(named, "head", how="left_anti").select(F.col("head").alias("node")).distinct()
        mediators = stored(
            _with_edges(nodes, facts, reverses, summary.settings.max_mediator_edges), folder / "mediators"
        )
        folded_nodes, folded_edges = mediators.agg(
            F.count("*"), F.coalesce(F.sum(F.size("edges")), F.lit(0))
        ).collect()[0]
        if not folded_nodes and typed.isEmpty():
            raise InputError(
                f"{summary.source} marks {len(mediator_types):,} types as mediators, such as {mediator_types[0]}, but "
                "no node has one of them; keep the dump's type.object.id and type.object.type lines, "
                "or set input.max_mediator_edges to 0 to fold nothing."
            )
        for end in ("head", "tail"):
            facts = facts.join(mediators.select(F.col("node").alias(end)), end, how="left_anti")
        facts = stored(facts.select(*PARTS).unionByName(_fold(mediators)), folder / "facts")
        total = facts.count()
    if not total:
        raise InputError(
            f"{summary.source} holds no facts once its mediators are folded; give a larger part of the dump."
        )
    steps = {
        "twins_merged": summary.tally.kept["facts"] - distinct,
        "mediator_types_without_path": without_path,
        "mediators": folded_nodes,
        "mediator_edges": folded_edges,
        "folded": total - (distinct - folded_edges),
    }
    return facts, {"facts": total, "freebase": steps, "reverse_properties": masters}


def _read_schema(statements: DataFrame, summary: ReadSummary) -> tuple[dict[str, str], list[str], int]:
    """The masters of reverse properties, the mediator types, and how many of those have only a machine id.

    Facts name properties and types by path, but the dump flags them by machine id. `type.object.id` joins the two.
    """
    pairs, flagged = summary.declared("reverse"), summary.declared("mediator")
    ids = {(name,) for names in pairs + flagged for name in names if name.startswith(MACHINE_IDS)}
    paths: dict[str, str] = {}
    if ids:
        found = _of_kind(statements, Kind.ID).join(_small_table(statements, ["head"], ids), "head", how="left_semi")
        paths = dict(sorted(found.select("head", "tail").collect()))
    dropped = tuple(f"/{domain}/" for domain in summary.settings.bookkeeping_domains)
    pairs = [tuple(paths.get(name, name) for name in pair) for pair in pairs]
    masters = masters_of(pair for pair in pairs if not any(name.startswith(dropped + MACHINE_IDS) for name in pair))
    types = sorted(path for path in {paths.get(name, name) for (name,) in flagged} if not path.startswith(dropped))
    return masters, types, sum(name.startswith(MACHINE_IDS) for name in types)


def _of_kind(statements: DataFrame, *kinds: Kind) -> DataFrame:
    return statements.where(F.col("kind").isin([kind.value for kind in kinds])).select(*PARTS)


def _small_table(beside: DataFrame, columns: list[str], rows: Iterable[tuple[str, ...]]) -> DataFrame:
    # From one literal, since a frame made from a Python list starts Python workers each time it is scanned.
    text = "\n".join("\t".join(row) for row in rows)
    lines = beside.sparkSession.range(0, 1, 1, 1).select(F.explode(F.split(F.lit(text), "\n")).alias("line"))
    return F.broadcast(
        lines.select(*(F.get(F.split("line", "\t"), index).alias(name) for index, name in enumerate(columns)))
    )


def _merge_reverses(facts: DataFrame, reverses: DataFrame) -> DataFrame:
    flipped = F.col("master").isNotNull()
    return (
        facts.join(reverses, F.col("relation") == F.col("reverse"), how="left")
        .select(
            F.when(flipped, F.col("tail")).otherwise(F.col("head")).alias("head"),
            F.coalesce("master", "relation").alias("relation"),
            F.when(flipped, F.col("head")).otherwise(F.col("tail")).alias("tail"),
        )
        .distinct()
    )


def _with_edges(nodes: DataFrame, facts: DataFrame, reverses: DataFrame, max_edges: int) -> DataFrame:
    """Each foldable mediator with its edges: the entity at the far end, and the edge's name walked in and walked out.

    A mediator with too many edges, or with an edge to another mediator, stays a node.
    """
    backwards = F.coalesce("reverse", F.concat(F.lit("^"), "relation"))

    def edge(node: str, entity: str, inward: Column, outward: Column, preference: Column) -> Column:
        order = F.concat(preference, "relation")
        parts = {"node": F.col(node), "entity": F.col(entity), "order": order, "inward": inward, "outward": outward}
        return F.struct(*(part.alias(name) for name, part in parts.items()))

    # A folded fact enters the mediator along a stored edge if it can, or else along a reverse property.
    incoming = edge("tail", "head", F.col("relation"), backwards, F.lit("0"))
    outgoing = edge(
        "head", "tail", backwards, F.col("relation"), F.when(F.col("reverse").isNotNull(), "1").otherwise("2")
    )
    edges = facts.join(reverses, F.col("relation") == F.col("master"), how="left").select(
        F.inline(F.array(incoming, outgoing))
    )
    chained = nodes.select(F.col("node").alias("entity"), F.lit(True).alias("chained"))
    return (
        edges.join(nodes, "node", how="left_semi")
        .join(chained, "entity", how="left")
        .groupBy("node")
        .agg(
            F.collect_list(F.struct("entity", "order", "inward", "outward")).alias("edges"),
            F.count("chained").alias("chained"),
        )
        .where((F.size("edges") <= max_edges) & (F.col("chained") == 0))
        .select("node", "edges")
    )


def _fold(mediators: DataFrame) -> DataFrame:
    """One fact for each pair of a mediator's edges; one in each direction if both have the same property."""
    pairs = mediators.select(F.explode("edges").alias("one"), "edges").select("one", F.explode("edges").alias("other"))
    ordered = (F.col("one.order") <= F.col("other.order")) & (F.col("one") != F.col("other"))
    return pairs.where(ordered).select(
        F.col("one.entity").alias("head"),
        F.concat_ws(".", "one.inward", "other.outward").alias("relation"),
        F.col("other.entity").alias("tail"),
    )
