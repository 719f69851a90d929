"""The second, parallel pass over a Freebase dump: merges reverse twins and folds mediator nodes."""

from collections.abc import Iterable, Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from kglib.columns import PARTS
from kglib.io.locations import Location
from kglib.io.readers.ntriples import Kind


def masters_of(twins: Iterable[tuple[str, ...]]) -> dict[str, str]:
    """The master of each reverse property. Of two that each claim the other, the first by name is the master."""
    masters: dict[str, str] = {}
    paired: set[str] = set()
    for master, reverse in sorted(twins):
        if master != reverse and not paired & {master, reverse}:
            masters[reverse] = master
            paired |= {master, reverse}
    return masters


def simplify(
    statements: DataFrame, masters: Mapping[str, str], mediator_types: list[str], max_edges: int, folder: Location
) -> tuple[DataFrame, dict[str, int]]:
    """The facts of a dump, and what became of its fact lines."""
    twins = _twin_table(statements, masters)
    facts = statements.where(F.col("kind") == Kind.FACT.value).select(*PARTS)
    merged = _stored(_merge_twins(facts, twins), folder / "merged")
    distinct = merged.count()
    if not mediator_types or not max_edges:
        return merged, {"distinct": distinct, "mediators": 0, "mediator_edges": 0, "folded": 0, "facts": distinct}

    stars = _stored(_stars(merged, _mediators(statements, mediator_types), twins, max_edges), folder / "stars")
    direct = merged
    for end in ("head", "tail"):
        direct = direct.join(stars.select(F.col("node").alias(end)), end, how="left_anti")
    result = _stored(direct.select(*PARTS).unionByName(_fold(stars)), folder / "facts")
    mediators, edges = stars.agg(F.count("*"), F.coalesce(F.sum(F.size("arms")), F.lit(0))).collect()[0]
    total = result.count()
    folded = total - (distinct - edges)
    return result, {
        "distinct": distinct,
        "mediators": mediators,
        "mediator_edges": edges,
        "folded": folded,
        "facts": total,
    }


def _stored(frame: DataFrame, folder: Location) -> DataFrame:
    frame.write.parquet(folder.uri)
    return frame.sparkSession.read.schema(frame.schema).parquet(folder.pattern)


def _twin_table(beside: DataFrame, masters: Mapping[str, str]) -> DataFrame:
    # From one literal, since a frame made from a Python list starts Python workers each time it is scanned.
    text = "\n".join(f"{reverse}\t{master}" for reverse, master in masters.items())
    lines = beside.sparkSession.range(0, 1, 1, 1).select(F.explode(F.split(F.lit(text), "\n")).alias("line"))
    reverse, master = (F.substring_index("line", "\t", side) for side in (1, -1))
    return F.broadcast(lines.select(reverse.alias("reverse"), master.alias("master")))


def _merge_twins(facts: DataFrame, twins: DataFrame) -> DataFrame:
    flipped = F.col("master").isNotNull()
    return (
        facts.join(twins, F.col("relation") == F.col("reverse"), how="left")
        .select(
            F.when(flipped, F.col("tail")).otherwise(F.col("head")).alias("head"),
            F.coalesce("master", "relation").alias("relation"),
            F.when(flipped, F.col("head")).otherwise(F.col("tail")).alias("tail"),
        )
        .distinct()
    )


def _mediators(statements: DataFrame, types: list[str]) -> DataFrame:
    """The nodes of a mediator type that have no name in any language."""
    flagged = statements.sparkSession.range(0, 1, 1, 1).select(
        F.explode(F.split(F.lit("\n".join(types)), "\n")).alias("tail")
    )
    typed = statements.where(F.col("kind") == Kind.TYPED.value).join(F.broadcast(flagged), "tail", how="left_semi")
    named = statements.where(F.col("kind").isin(Kind.LABEL.value, Kind.NAMED.value)).select("head")
    return typed.select("head").join(named, "head", how="left_anti").select(F.col("head").alias("node")).distinct()


def _stars(facts: DataFrame, mediators: DataFrame, twins: DataFrame, max_edges: int) -> DataFrame:
    """Each foldable mediator with its arms: the entity at the far end, and the edge's name walked in and walked out.

    A mediator with too many edges, or with an edge to another mediator, stays a node.
    """
    backwards = F.coalesce("reverse", F.concat(F.lit("^"), "relation"))

    def arm(node: str, entity: str, inward: Column, outward: Column) -> Column:
        # Arms are ranked so that a folded fact follows the stored direction of its edges where it can.
        rank = F.concat(F.lit("0" if node == "tail" else "1"), "relation")
        parts = {"node": F.col(node), "entity": F.col(entity), "rank": rank, "inward": inward, "outward": outward}
        return F.struct(*(part.alias(name) for name, part in parts.items()))

    both = F.array(arm("tail", "head", F.col("relation"), backwards), arm("head", "tail", backwards, F.col("relation")))
    arms = facts.join(twins, F.col("relation") == F.col("master"), how="left").select(F.inline(both))
    chained = mediators.select(F.col("node").alias("entity"), F.lit(True).alias("chained"))
    return (
        arms.join(mediators, "node", how="left_semi")
        .join(chained, "entity", how="left")
        .groupBy("node")
        .agg(
            F.collect_list(F.struct("entity", "rank", "inward", "outward")).alias("arms"),
            F.count("chained").alias("chained"),
        )
        .where((F.size("arms") <= max_edges) & (F.col("chained") == 0))
        .select("node", "arms")
    )


def _fold(stars: DataFrame) -> DataFrame:
    """One fact for each pair of arms; one in each direction if both arms have the same property."""
    pairs = stars.select(F.explode("arms").alias("one"), "arms").select("one", F.explode("arms").alias("other"))
    ordered = (F.col("one.rank") <= F.col("other.rank")) & (F.col("one") != F.col("other"))
    return pairs.where(ordered).select(
        F.col("one.entity").alias("head"),
        F.concat_ws(".", "one.inward", "other.outward").alias("relation"),
        F.col("other.entity").alias("tail"),
    )
