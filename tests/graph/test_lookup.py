import pyarrow as pa
import pytest

from kglib.errors import InputError
from kglib.graph.lookup import resolve, unknown_name
from kglib.spark.table import LocalTable
from kglib.workflows.queries import with_ids, with_labels
from tests.graphs import index_of

WD, WDT = "http://www.wikidata.org/entity/", "http://www.wikidata.org/prop/direct/"
FACTS = [
    (f"{WD}Q937", f"{WDT}P19", f"{WD}Q3012"),
    (f"{WD}Q9370", f"{WDT}P119", f"{WD}Q90"),
    ("/m/06rf7", "/people/person/nationality", "http://example.org/Paris"),
    ("/m/06rf7", "/people/deceased_person/place_of_death", "C++ (a|b)"),
    ("HP:0001", "http://example.org/terms#birthName", "ulm"),
    ("/m/06rf7", "/film/film/genre", "http://example.org/a+b"),
    ("/m/06rf7", "/music/artist/genre", "HP:0001"),
]
LABELS = {f"{WD}Q937": "Albert Einstein", f"{WD}Q3012": "Ulm", f"{WD}Q90": "Paris", f"{WDT}P19": "place of birth"}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return index_of(FACTS, tmp_path_factory.mktemp("lookup"), labels=LABELS)


@pytest.mark.parametrize(
    ("part", "typed", "name"),
    [
        *(("head", typed, f"{WD}Q937") for typed in ("Q937", "q937", "wd:Q937", f"<{WD}Q937>", "entity/Q937")),
        *(("head", typed, f"{WD}Q937") for typed in ("Albert Einstein", "albert_einstein", "Einstein")),
        *(("relation", typed, f"{WDT}P19") for typed in ("P19", "wdt:P19", "place of birth", "Place of Birth")),
        ("relation", "nationality", "/people/person/nationality"),
        ("relation", "place of death", "/people/deceased_person/place_of_death"),
        ("relation", "birth name", "http://example.org/terms#birthName"),
        ("relation", "film/genre", "/film/film/genre"),
        ("tail", "Ulm", f"{WD}Q3012"),
        ("tail", "ulm", "ulm"),
        ("tail", "c++ (A|B)", "C++ (a|b)"),
        ("tail", "A+B", "http://example.org/a+b"),
    ],
)
def test_a_name_is_found_as_people_type_it(index, part, typed, name):
    assert index.dictionary(part).names[resolve(index.dictionary(part), typed, part)] == name


@pytest.mark.parametrize("typed", ["937", "Q93", "stein", "OMIM:0001", ".*", "", "_", "é\\"])
def test_a_piece_of_a_word_finds_nothing(index, typed):
    with pytest.raises(InputError, match="The graph has no entity"):
        resolve(index.entities, typed, "entity")


def test_several_matches_are_listed(index):
    with pytest.raises(InputError, match=r"matches 2 names.*'/film/film/genre' or '/music/artist/genre'"):
        resolve(index.relations, "genre", "relation")
    with pytest.raises(InputError, match=rf"'http://example.org/Paris' or '{WD}Q90' \(Paris\)"):
        resolve(index.entities, "Paris", "entity")


def test_a_file_that_gives_the_end_of_a_name_is_told_the_whole(index):
    assert f"Did you mean '{WD}Q937' (Albert Einstein)?" in unknown_name(index.entities, "Q937", "entity")


def test_rows_get_the_labels_of_their_names(index):
    class View:
        def open(self):
            return index

    rows = pa.table({"head": [f"{WD}Q937", "nobody"], "relation": [f"{WDT}P19", "nothing"], "tail": ["ulm", None]})
    labelled = with_labels(with_ids(LocalTable(rows), View()), View()).collect()
    assert labelled["head_label"].to_pylist() == ["Albert Einstein", None]
    assert labelled["relation_label"].to_pylist() == ["place of birth", None]
    assert labelled["tail_label"].to_pylist() == [None, None]
