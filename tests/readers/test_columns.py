import json
import logging
import random
import re

import pytest

from kglib.errors import InputError
from kglib.io.readers.local import read_local_triples
from kglib.io.readers.rows import LABELS
from kglib.io.readers.settings import InputSettings

FACTS = [("ada_finch", "born_in", "oak_port"), ("ben_reed", "born_in", "oak_port"), ("ben_reed", "knows", "ada_finch")]
PEOPLE = [(f"person_{number}", f"r{number % 3}", f"town_{number % 11}") for number in range(60)]


def table(header, row, facts=FACTS, separator="\t"):
    """`row` spells the cells, with {h}, {r} and {t} for each fact's parts."""
    rows = [header, *(row.format(h=head, r=relation, t=tail) for head, relation, tail in facts)]
    return "".join(line.replace(",", separator) + "\n" for line in rows if line)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id,relation,subject,predicate,object,provided_by", "e1,RO:1,{h},{r},{t},x"),
        ("subject,edge_label,object,relation", "{h},{r},{t},RO:1"),
        ("subject,predicate,object,relation", "{h},,{t},{r}"),
        ("subject_id,subject_label,predicate_id,predicate_type,object_id,object_label", "{h},x,{r},y,{t},z"),
        ("id,node1,label,node2,node1;label", "e1,{h},{r},{t},x"),
        ("person:START_ID(Person),role,:END_ID(Person),:TYPE", "{h},x,{t},{r}"),
        ("_start,_end,_type", "{h},{t},{r}"),
        ("Source,Target,Type,Id,Label,timeset,Weight", "{h},{t},Directed,7,{r},,1"),
        ("Source,Target,Type,Label,Relation", "{h},{t},Undirected,,{r}"),
        ("Source,Target,Label,Start,End", "{h},{t},{r},2001,2002"),
        ("src,dst,relationship,since", "{h},{t},{r},2001"),
        ("source,metaedge,target", "{h},{r},{t}"),
        ("?s,?p,?o", "<{h}>,<{r}>,<{t}>"),
        ("from,to,type,weight", "{h},{t},{r},2"),
        ("subject,predicate,object,from,to", "{h},{r},{t},2001,2002"),
        ("head,relation,object", "{h},{r},{t}"),
        (",Head Entity,Relation,Tail Entity", "0,{h},{r},{t}"),
        ("head,relation,tail,label", "{h},{r},{t},a note"),
        (
            "head,relation,tail,score,probability,evidence,implied,stored,accepted",
            "{h},{r},{t},-1,0,x,true,false,false",
        ),
    ],
)
def test_a_known_header_is_taken_as_a_whole(parse, header, row):
    assert parse(table(header, row))[0] == FACTS


@pytest.mark.parametrize(
    ("header", "row", "cure"),
    [
        ("person,relation,object,source", "{h},{r},{t},web", {"columns": ["head=person"]}),
        ("drug,relation,target,source", "{h},{r},{t},web", {"columns": ["head=drug", "tail=target"]}),
        ("person,relation,firm,from,to", "{h},{r},{t},2001,2002", {"columns": ["head=person", "tail=firm"]}),
        ("Source,Target,Type,Kind", "{h},{t},Directed,{r}", {"columns": ["relation=Kind"]}),
        ("source,target,type,label", "{h},{t},{r},a note", {"columns": ["relation=type"]}),
        (
            "head_id,head_name,relation,tail_id,tail_name",
            "{h},x,{r},{t},y",
            {"columns": ["head=head_id", "tail=tail_id"]},
        ),
        ("Subjekt,Prädikat,Objekt", "{h},{r},{t}", {"header": True}),
        ("person,relation,thing", "{h},{r},{t}", {"header": True}),
        ("person,thing,relation", "{h},{t},{r}", {"columns": ["head=person", "tail=thing"]}),
        ("кто,что,кого", "{h},{r},{t}", {"header": True}),
        ("?who,?does,?what", "<{h}>,<{r}>,<{t}>", {"header": True}),
        ("", "{h},{r},{t},2014-03-01", {"columns": ["head", "relation", "tail", "-"]}),
        ("", "{h},{r},{t},24,0", {"columns": ["head", "relation", "tail", "-", "-"]}),
        ("3", "{h},{t},{r}", {"columns": ["head", "tail", "relation"]}),
    ],
)
def test_what_could_be_read_in_two_ways_stops_with_a_cure_that_works(parse, header, row, cure):
    with pytest.raises(InputError, match=f"input.{next(iter(cure))}"):
        parse(table(header, row))
    assert [fact[:3] for fact in parse(table(header, row), **cure)[0]] == FACTS


def test_only_the_first_of_many_files_is_doubted_for_an_unusual_first_row(tmp_path):
    for name in ("part-0", "part-1"):
        (tmp_path / name).write_text(table("" if name == "part-0" else "Tom,likes,tea", "{h},{r},{t}", PEOPLE))
    assert len(read_local_triples(tmp_path, InputSettings()).facts) == 2 * len(PEOPLE) + 1
    with pytest.raises(InputError, match="could be a header"):
        read_local_triples(tmp_path / "part-1", InputSettings())


def test_ids_of_two_neo4j_spaces_are_not_merged(parse):
    with pytest.raises(InputError, match="id '1' in the two id spaces Person and Place"):
        parse(":START_ID(Person),:END_ID(Place),:TYPE\n1,2,born_in\n3,1,born_in\n")


def test_a_later_header_in_another_order_stops_even_with_a_quarantine(parse, scratch):
    content = table("head,relation,tail", "{h},{r},{t}", PEOPLE) + table("tail,relation,head", "{t},{r},{h}")
    with pytest.raises(InputError, match=r"line 62 .* new order"):
        parse(content, quarantine=scratch / "bad", max_malformed_share=1)


def test_sparql_literals_are_labels_and_no_facts(parse):
    rows, summary = parse('?s\t?p\t?o\n<a>\t<r>\t<b>\n<a>\t<name>\t"A, b"@en\n<a>\t<age>\t7\n')
    assert (rows, summary.tally.dropped["literal"]) == ([("a", "r", "b")], 2)
    assert parse('?item\t?itemLabel\n<a>\t"An \\"A\\""@en\n', LABELS)[0] == [("a", 'An "A"')]


@pytest.mark.parametrize(
    ("header", "row"),
    [("id,category,name", "Q1,Gene,Ada"), ("person:ID,name,:LABEL", "Q1,Ada,Person"), ("Label,Id", "Ada,Q1")],
)
def test_known_headers_of_labels(parse, header, row):
    assert parse(f"{header}\n{row}\n", LABELS)[0] == [("Q1", "Ada")]
    with pytest.raises(InputError, match="both 'name' and 'label'"):
        parse("id,name,label\nQ1,Ada,Person\n", LABELS)


@pytest.mark.parametrize("numbered", [False, True])
def test_the_order_of_columns_is_judged_on_all_rows(parse, numbered):
    chance, entity, relation = random.Random(0), "{}" if numbered else "e{}", "{}" if numbered else "r{}"
    # The first rows show nothing: all their names differ.
    ids = [(number, number % 40, 3000 + number) for number in range(1100)]
    ids += [(chance.randrange(5000), chance.randrange(40), chance.randrange(5000)) for _ in range(2000)]
    facts = [(entity.format(head), relation.format(middle), entity.format(tail)) for head, middle, tail in ids]
    assert len(parse(table("", "{h},{r},{t}", facts))[0]) == len(facts)
    for row, order in (("{h},{t},{r}", "head,tail,relation"), ("{r},{h},{t}", "relation,head,tail")):
        with pytest.raises(InputError, match=f"input.columns to {order}"):
            parse(table("", row, facts))
        assert set(parse(table("", row, facts), columns=order.split(","))[0]) == set(facts)


@pytest.mark.parametrize(
    "facts",
    [
        [(f"n{number % 6}", f"r{number % 50}", f"n{number // 6 % 6}") for number in range(200)],  # few entities
        [("tom", f"r{number}", f"x{number}") for number in range(30)],  # about one entity
        [("tom", f"r{number}", "ada") for number in range(30)],  # about one pair
        [("Tom", "likes", "tea"), ("Ada", "knows", "Bob"), ("Bob", "knows", "Cy"), ("Cy", "knows", "Ada")],
        [("node1", "link", "node2"), ("node2", "link", "node3")],
        [("Start", "link", "End"), ("End", "link", "Home")],
    ],
)
def test_unusual_graphs_in_the_right_order_are_read(parse, facts):
    assert set(parse(table("", "{h},{r},{t}", facts))[0]) == set(facts)


@pytest.mark.parametrize(
    ("header", "true", "false"),
    [
        ("", "1", "0"),
        ("", "+1", "-1"),
        ("", "0.5", "0.0"),
        ("", "True", "False"),
        ("head,relation,tail,confidence", "", "0"),
        ("head,relation,tail,label", "1.0e+00", "0.0e+00"),
        ("head,relation,tail,is_true", "yes", "no"),
        ("head,relation,tail,decision", "accept", "reject"),
        ("source,relation,target,label", "1", "-1"),
        ("subject,predicate,object,negated", "", "True"),
        ("subject,predicate,object,qualifier", "enables", "NOT|enables"),
        ("subject_id,predicate_id,object_id,predicate_modifier", "", "Not"),
    ],
)
def test_a_row_marked_false_is_a_negative_and_no_fact(tmp_path, header, true, false):
    path, wrong = tmp_path / "facts.tsv", [("ada_finch", "born_in", "elm_ford"), FACTS[0]]
    path.write_text(table(header, "{h},{r},{t}," + true) + table("", "{h},{r},{t}," + false, wrong))

    def parts(rows):
        return [(row["head"], row["relation"], row["tail"]) for row in rows.to_pylist()]

    triples = read_local_triples(path, InputSettings())
    assert (parts(triples.facts), parts(triples.negatives)) == (FACTS, wrong)
    assert (triples.summary["facts"], triples.summary["dropped"]["marked false"]) == (3, 2)
    kept = read_local_triples(path, InputSettings(), keep_false=True)
    assert (parts(kept.facts), kept.summary["kept"]) == (FACTS + wrong, {"facts": 5})


def test_marks_in_other_places(parse, tmp_path):
    lines = [{"subject": "a", "predicate": "r", "object": "b"}] * 1500 + [{"s": 1, "p": 2, "o": 3, "negated": True}]
    assert parse("\n".join(map(json.dumps, lines)))[1].as_dict()["dropped"] == {"marked false": 1}
    unknown = "head,relation,tail,flag\na,r,b,1\nb,r,c,0\n"
    with pytest.raises(InputError, match="truth=flag or to ignore=flag"):
        parse(unknown)
    assert [parse(unknown, columns=[f"{role}=flag"])[1].tally.kept["facts"] for role in ("truth", "ignore")] == [1, 2]
    with pytest.raises(InputError, match=r"line 4 .* neither true"):
        parse("head,relation,tail,label\na,r,b,1\nb,r,c,0\nc,r,d,maybe\n")
    (tmp_path / "false.tsv").write_text("a\tr\tb\t0\n")
    with pytest.raises(InputError, match=r"no facts .*1 marked false"):
        read_local_triples(tmp_path / "false.tsv", InputSettings())
    assert len(read_local_triples(tmp_path / "false.tsv", InputSettings(), keep_false=True).facts) == 1


def test_the_columns_and_the_first_fact_are_shown(parse, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("kglib"), "propagate", True)
    with caplog.at_level(logging.INFO, "kglib"):
        _, summary = parse('object,note,subject,predicate\n"b, c",x,a,r\nd,y,a,r\n')
    assert (
        "head = subject, relation = predicate, tail = object; ignored: note; first of the facts: 'a', 'r', 'b, c'"
        in caplog.text
    )
    assert summary.as_dict()["columns"] == {"head": "subject", "relation": "predicate", "tail": "object"}
    assert summary.as_dict()["first_fact"] == ["a", "r", "b, c"]


def test_files_from_bug_reports(shared_data):
    folder = shared_data.parent / "cases" / "inputs"
    if not folder.is_dir():
        pytest.skip(f"{folder} is not there")
    for name, expected in json.loads((folder / "expected.json").read_text(encoding="utf-8")).items():
        try:
            facts = read_local_triples(folder / name, InputSettings()).facts
        except InputError as error:
            assert expected.get("may_ask", True) and re.search(r"input\.(columns|header)", str(error)), name
        else:
            assert [list(row.values())[:3] for row in facts.to_pylist()] == expected.get("facts"), name
