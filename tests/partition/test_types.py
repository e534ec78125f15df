"""`--nodes` and `--edges`: the graph that they give, and what is said of bad input."""

import re
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stages.core.storage import runs
from tests.partition.typed import FILMS, MEDICINE, node_table, typed_edges, typed_ids, write
from tests.support import checksums, file_of, gemb, manifest, named_edges, refusal, relation_names

SPLITS = ("train", "valid", "test")
RATES, HAS = "--edges=user:rates:film=r.csv", "--edges=film:has:genre=g.csv"
TWO_FILES = [
    "film:1 has genre:1",
    "film:2 has genre:1",
    "user:1 rates film:1",
    "user:1 rates film:2",
    "user:3 rates film:2",
]


@pytest.fixture
def two_files():
    write("r.csv", "1,1 / 1,2 / 3,2")
    write("g.csv", "1,1 / 2,1")


def test_a_table_of_nodes_gives_types_and_names_and_moves_no_edge(monkeypatch):
    flags = {"holdout": 0.1, "seed": 3, "partitions": 4, "strict": True}
    gemb("partition", MEDICINE / "edges.tsv", out="plain", **flags)
    # In many groups, as a large table would be.
    monkeypatch.setattr(runs, "_cost", lambda rows, size: 1_000_000 * rows)
    summary = gemb(
        "partition", MEDICINE / "edges.tsv", nodes=MEDICINE / "nodes.tsv", out="g", **flags
    )
    assert all(named_edges("g", split) == named_edges("plain", split) for split in SPLITS)
    nodes, listed = node_table("g"), pd.read_csv(MEDICINE / "nodes.tsv", sep="\t")
    assert sorted(nodes.values.tolist()) == sorted(listed.values.tolist())
    assert nodes["type"].is_monotonic_increasing and summary["types"] == Counter(listed["type"])

    stored, types = manifest("g")["meta"]["types"], pd.factorize(nodes["type"])[0]
    edges = np.concatenate([np.load(file_of("g", split)) for split in SPLITS])
    signatures = np.unique(np.c_[edges[:, 1], types[edges[:, ::2]]], axis=0)
    assert stored["signatures"] == signatures.tolist()
    assert len(signatures) == len(relation_names("g")) + 1
    ends = np.load(file_of("g", "train"))[:, ::2]
    assert stored["degrees"] == np.bincount(types[ends].ravel()).tolist()


NODE_TABLES = {
    "id and kind": "id→name→kind / a→Ann→P / b→→P / c→1984→Book / z→Zed→Other",
    "no header": "a,P,Ann / b,P, / c,Book,1984 / z,P,Zed",
    "Gephi": "Id;Label;Type;size / a;Ann;P;1 / b;;P;2 / c;1984;Book;3 / z;Zed;P;4",
    "a row twice": 'node,type,name / a,P,Ann / b,P, / c,Book,"1984" / a,P,Ann',
    "a title": "Our nodes /  / Node ID,Node Type,Name / a,P,Ann / b,P, / c,Book,1984 / z,P,Zed",
}


@pytest.mark.parametrize("case", NODE_TABLES)
def test_tables_of_nodes_as_people_write_them(case):
    write("e.tsv", "a→b / b→c / c→a")
    summary = gemb("partition", "e.tsv", nodes=write("n.txt", NODE_TABLES[case]), out="g")
    rows = sorted(node_table("g").fillna("-").values.tolist())
    assert rows == [["a", "P", "Ann"], ["b", "P", "-"], ["c", "Book", "1984"]]
    assert (summary["readable_names"], summary["unused_node_rows"]) == (2, 1)


def test_types_from_flags_and_folders_and_with_odd_marks():
    write("e.tsv", "a→rdf:is=b→b / b→rdf:is=b→a")
    expected = ["ex:T=1:a rdf:is=b other:b", "other:b rdf:is=b ex:T=1:a"]
    frame = pd.DataFrame({"id": ["a", "b"], "kind": ["ex:T=1", "other"]})
    frame.to_parquet("hive", partition_cols=["kind"])
    frame.set_index("id").to_parquet("n.parquet")
    write("a.csv", 'id,type,name / a,ex:T=1,"two / lines"')
    write("b.csv", "code,title,year / b,B,2001")
    write("names.csv", "name,type,note / a,ex:T=1,x / b,other,y")
    for flags in (["hive"], ["names.csv"], ["n.parquet"], ["a.csv", "other=b.csv"]):
        gemb("partition", "e.tsv", *(f"--nodes={each}" for each in flags), out="g")
        assert typed_edges("g") == expected
    assert node_table("g")["name"].tolist() == ["two lines", "B"]


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("node,type / a,P / b,P / c,Q / a,Q", "n.csv gives the node 'a' two types, 'P' and 'Q'"),
        ("node,type,name / a,P,x / b,P,y / c,P,z / a,P,w", "n.csv gives the node 'a' two names"),
        ("node,type / a,P / b,P", "e.tsv, line 3: n.csv lacks the node 'c': add a row"),
        ("node,type / a,P / b, / c,P", "n.csv, line 3: the type is missing"),
        ("node,name / a,x / b,y / c,z", "--nodes TYPE=n.csv"),
        ("a,x,P / b,y,P / c,z,P", "--node-columns"),
        ("node,type", "n.csv has no data"),
        ("node,type" + "".join(f" / {n},{n}" for n in range(257)), "more than 256 types"),
    ],
    ids=range(8),
)
def test_bad_tables_of_nodes(nodes, words):
    write("e.tsv", "a→b / b→a / b→c")
    assert words in refusal("partition", "e.tsv", nodes=write("n.csv", nodes), out="g")


def test_a_node_that_is_lacking_may_tell_of_a_misread_file():
    write("n.csv", "node,type / a,Page / b,Page / c,page")
    for text, flag in (
        ("left one,right one / a,b / b,c / c,a", "--header"),
        ("a,b,link / b,c,link / c,a,link", "--columns head,tail,relation"),
    ):
        assert flag in refusal("partition", write("e.csv", text), nodes="n.csv", out="g")
        gemb("partition", "e.csv", *flag.split(), "--exact-names", nodes="n.csv", out="g")
        assert typed_edges("g") == [
            "Page:a link Page:b",
            "Page:b link page:c",
            "page:c link Page:a",
        ]
    message = refusal("partition", "e.csv", *flag.split(), nodes="n.csv", out="g")
    assert "'Page' and 'page' would be two types" in message


@pytest.mark.parametrize(
    ("ratings", "genres"),
    [
        ("1,1 / 1,2 / 3,2", "1→1 / 2→1"),
        ("film_id,user_id / 1,1 / 2,1 / 2,3", "Genres;Films / 1;1 / 1;2"),
        ("movie,rating,user / 1,5,1 / 2,4,1 / 2,1,3", "movie,category / 1,1 / 2,1"),
        ("target,source,date / 1,1,x / 2,1,x / 2,3,x", "film,type / 1,1 / 2,1"),
        ("head,relation,tail / 1,r,1 / 1,r,2 / 3,r,2", "1 1 {} / 2 1 {}"),
    ],
)
def test_each_type_has_its_own_ids_and_each_file_its_own_layout(ratings, genres):
    write("r.csv", ratings)
    write("g.csv", genres)
    summary = gemb("partition", RATES, HAS, strict=True, out="g")
    assert typed_edges("g") == TWO_FILES
    assert summary["types"] == {"film": 2, "genre": 1, "user": 2}


def test_a_header_of_the_two_types_is_no_edge():
    write("g.csv", "genre,film / horror,Alien / comedy,Up")
    gemb("partition", HAS, strict=True, out="g")
    assert typed_edges("g") == ["film:Alien has genre:horror", "film:Up has genre:comedy"]


ADVISED = {
    "a third column": ("1,1,4 / 1,2,3.5 / 3,2,1", "--columns-of rates=head,tail,weight"),
    "a wide header": (
        "who,what,why / 1,1,a / 1,2,b / 3,2,c",
        "--columns-of rates=head=who,tail=what",
    ),
    "a lone word": ("a,source / 1,1 / 1,2 / 3,2", "--columns-of rates=head=a,tail=source"),
    "its own separator": ("1~1 / 1~2 / 3~2", "--delimiter ~"),
}


@pytest.mark.parametrize("case", ADVISED)
def test_advice_changes_only_the_file_that_it_is_for(two_files, case):
    text, flags = ADVISED[case]
    write("r.csv", text)
    assert flags.split()[0] in refusal("partition", RATES, HAS, out="g")
    gemb("partition", RATES, HAS, *flags.split(), strict=True, out="g")
    assert typed_edges("g") == TWO_FILES


def test_a_doubtful_header_is_settled_for_its_file_alone():
    write("r.csv", "user,film / ann,Up / bob,Up / ann,Alien / bob,Alien")
    write("g.csv", "picture,sort / Up,comedy / Alien,comedy")
    message = refusal("partition", RATES, HAS, out="g")
    for flags, edges in (("--columns-of has=head=picture,tail=sort", 6), ("--no-header", 7)):
        assert flags in message
        assert gemb("partition", RATES, HAS, *flags.split(), out="g")["edges"]["train"] == edges


def test_the_advice_for_merged_types_parts_them():
    files = [write(f"{name}.dat", "1→1 / 1→2 / 2→1") for name in ("user_shop", "shop_city")]
    flags = []
    for order in (files, files[::-1]):
        message = refusal("partition", *order, out="g")
        flags += shlex.split(re.search(r"--edges \S+\.dat", message)[0])
    summary = gemb("partition", *flags, strict=True, out="g")
    assert summary["types"] == {"city": 2, "shop": 2, "user": 2}


def test_shapes_that_tell_of_a_misread_file(two_files):
    write("g.csv", "Alien,1 / Up,1")
    assert "g.csv shares no 'film'" in refusal("partition", RATES, HAS, out="g")
    assert gemb("partition", RATES, HAS, columns_of="has=head,tail", out="g")["types"]["film"] == 4
    write("g.csv", "source,type,target / 1,has,1 / 2,lacks,1")
    assert "g.csv, line 3: the relation is 'lacks'" in refusal("partition", RATES, HAS, out="g")


def test_a_relation_with_two_pairs_of_types_stays_one(two_files):
    write("b.csv", "7,x,1")
    books = ["--edges=book:has:genre=b.csv", "--columns-of=book:has:genre=head,_,tail"]
    assert gemb("partition", HAS, *books, strict=True, out="g")["relations"] == 1
    assert typed_edges("g") == ["book:7 has genre:1", *TWO_FILES[:2]]
    gemb("export", "g", split="train", to="e.parquet")
    assert sorted(pd.read_parquet("e.parquet")["head_type"]) == ["book", "film", "film"]
    message = refusal("partition", HAS, *books, test=write("t.csv", "s,r,o / 7,has,2"), out="g")
    assert "--test book:has:genre=FILE" in message


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--edges a:rdf:type:b=r.csv", "no : or = in a type or a relation"),
        ("--edges a:r=x:b=r.csv", "no : or = in a type or a relation"),
        ("--edges a:r:b=c=r.csv", "no : or = in a type or a relation"),
        ("--edges a::b=r.csv", "HEAD:RELATION:TAIL=FILE"),
        ("--edges r.csv", "HEAD:RELATION:TAIL=FILE"),
        ("--edges a:r:b=none.csv", "none.csv does not exist"),
        (f"{RATES} g.csv", "g.csv has no types"),
        (f"{RATES} --bipartite", "drop --bipartite"),
        ("r.csv --nodes g.csv --bipartite", "drop --bipartite"),
        (f"{RATES} --columns-of likes=head,tail", "a relation of --edges ('rates')"),
        (f"{RATES} --columns-of rates=head", "--columns-of 'head' must give one head and one tail"),
        ("r.csv --columns-of rates=head,tail", "give --columns instead"),
        (f"{RATES} {HAS} --test r.csv", "like --test film:has:genre=r.csv"),
        (f"{RATES} --test user:likes:film=r.csv", "which no --edges trains"),
        ("", "give EDGES, or --edges"),
    ],
)
def test_bad_flags(two_files, words, cause):
    assert cause in refusal("partition", *words.split(), out="g")


def test_held_out_files_take_their_types_from_the_relation(two_files):
    write("v.csv", "3,1")
    write("day=1/t:1.csv", "head,relation,tail / 2,has,2 / 4,rates,2")
    gemb("partition", RATES, HAS, valid="user:rates:film=v.csv", test="day=1/t:1.csv", out="g")
    assert typed_edges("g", "valid") == ["user:3 rates film:1"]
    assert typed_edges("g", "test") == ["film:2 has genre:2", "user:4 rates film:2"]
    write("v.csv", "3,1,5")
    assert "--columns-of valid=head,tail,weight" in refusal(
        "partition", RATES, valid="v.csv", out="g"
    )
    gemb("partition", RATES, valid="v.csv", columns_of="valid=head,tail,weight", out="g")
    assert typed_edges("g", "valid") == ["user:3 rates film:1"]


def test_a_split_stays_when_types_are_named_or_added():
    def held_out(*words, **flags):
        gemb("partition", *words, holdout=0.1, seed=2, out="g", **flags)
        edges = (edge for edge in named_edges("g", "test") if edge[1] != "has")
        return [(head, tail) for head, _, tail in edges]

    ratings, genres = FILMS / "ratings.csv", f"--edges=film:has:award={FILMS / 'genres.tsv'}"
    columns = {"columns": "head=user,tail=film"}
    sided = held_out(ratings, bipartite=True, **columns)
    assert 1300 < len(sided) < 1700
    assert held_out(f"--edges=user:rates:film={ratings}") == sided
    assert held_out(genres, f"--edges=user:rates:film={ratings}") == sided
    assert held_out(f"--edges=x:knows:x={ratings}", **columns) == held_out(
        ratings, no_bipartite=True, **columns
    )


def test_only_edges_within_a_type_lose_their_direction(two_files):
    write("f.csv", "1,3 / 3,1")
    summary = gemb("partition", RATES, "--edges=user:knows:user=f.csv", undirected=True, out="g")
    assert summary["duplicate_edges"] == 1
    assert [edge for edge in typed_edges("g") if "rates" in edge] == TWO_FILES[2:]


def test_readable_names_beside_files_of_edges(two_files):
    write("n.csv", "id,type,name / 1,user,Ann / 1,film,Alien / 9,film,Up")
    summary = gemb("partition", RATES, HAS, nodes="n.csv", strict=True, out="g")
    names = dict(zip(typed_ids("g"), node_table("g")["name"].fillna(""), strict=True))
    assert {node: name for node, name in names.items() if name} == {
        "user:1": "Ann",
        "film:1": "Alien",
    }
    assert (typed_edges("g"), summary["unused_node_rows"]) == (TWO_FILES, 1)
    write("n.csv", "id,type,name / 1,Movie,Alien")
    assert "'Movie'" in refusal("partition", RATES, nodes="n.csv", out="g")
    write("n.csv", "id,name / 1,Alien")
    assert "each of 'film', 'user'" in refusal("partition", RATES, nodes="n.csv", out="g")


def test_a_graph_is_reused_only_with_the_same_types(two_files):
    assert [gemb("partition", RATES, out="g")["reused"] for _ in range(2)] == [False, True]
    assert not gemb("partition", "--edges=user:rates:book=r.csv", out="g")["reused"]
    gemb("partition", RATES, HAS, out="g")
    gemb("partition", HAS, RATES, threads=2, out="turned")
    assert checksums("g") == checksums("turned")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("node,type,x / 1,User,5 / 1,film,6 / 7,film,8", {"user:1": 5, "film:1": 6, "film:7": 8}),
        ("1→user→5 / 2→film→6", {"user:1": 5, "film:2": 6}),
        ("film_id,x / 1,5 / 2,6", {"film:1": 5, "film:2": 6}),
        ("id,name,x / 3,Cy,5 / 9,Nobody,6", {"user:3": 5}),
    ],
)
def test_features_and_labels_find_their_typed_nodes(two_files, table, expected):
    gemb("partition", RATES, features=write("x.txt", table), out="g")
    gemb("partition", RATES, labels="x.txt", out="labelled")
    ids, labels = typed_ids("g"), pd.read_parquet(file_of("labelled", "labels"))
    features = dict(zip(ids, np.load(file_of("g", "features"))[:, 0], strict=True))
    assert {node: value for node, value in features.items() if value} == expected
    linked = typed_ids("labelled")
    found = {linked[row.id]: int(row.label) for row in labels.itertuples()}
    assert found == {node: value for node, value in expected.items() if node in linked}


def test_features_need_a_type_only_where_names_do_not_tell(two_files):
    message = refusal("partition", RATES, features=write("x.csv", "node,x / 1,5"), out="g")
    assert "x.csv does not give the type of '1'" in message
    write("x.csv", "node,type,x / 1,user,5 / 1,book,5")
    assert "line 3: the type is 'book'" in refusal("partition", RATES, features="x.csv", out="g")
    write("n.csv", "node,type / 1,A / 2,B / 3,A / 4,C")
    write("x.csv", "node,x / 1,5 / 4,6 / 5,7")
    summary = gemb("partition", "r.csv", nodes="n.csv", features="x.csv", out="g")
    assert summary["types"] == {"A": 2, "B": 1, "C": 1}
    assert summary["features"] == {"dim": 1, "nodes": 2, "nodes_without": 2, "unknown_nodes": 1}


def test_integer_ids_are_remembered_for_each_type():
    pd.DataFrame({"user": [1, 2], "film": ["1", "2"]}).to_parquet("r.parquet")
    gemb("partition", "--edges=user:rates:film=r.parquet", out="g")
    assert manifest("g")["meta"]["integer_names"] == [False, True]
    gemb("partition", write("r.csv", "1,1"), bipartite=True, out="g")
    assert "integer_names" not in manifest("g")["meta"]


def test_partitions_for_ranks():
    assert gemb("partition", MEDICINE / "edges.tsv", workers=3, out="g")["partitions"] == 24
    Path("ring.txt").write_text("".join(f"{n} {(n + 1) % 9}\n" for n in range(9)))
    assert gemb("partition", "ring.txt", workers=2, out="g")["partitions"] == 8
    assert "fewer workers" in refusal("partition", "ring.txt", workers=5, out="g")
