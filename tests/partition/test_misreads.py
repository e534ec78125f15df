"""Files that are easy to misread: each gives its graph, or advice that leads to it."""

import gzip
import os
import re
import shlex
import shutil
import subprocess
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.partition import typed
from tests.support import (
    call,
    checksums,
    command,
    file_of,
    gemb,
    manifest,
    named_edges,
    node_names,
    refusal,
    write_edges,
)


def write(text, name="e.txt"):
    return typed.write(name, text)


def edges_of(text):
    rows = [row.split() for row in text.split(", ")]
    return sorted((row[0], row[1] if len(row) == 3 else "link", row[-1]) for row in rows)


def doubts(*words, **flags):
    """The refusal or the warnings, or an empty string."""
    code, _, message = call(
        "partition", *words, "--strict", "--quiet", "--force", out="graph", **flags
    )
    assert (code, message.count("\n")) in ((0, 0), (2, 1)), message
    return message


RING = "a b, b c, c a"
READ = {
    "one end named": ("movie,relation,person / A,by,S / S,of,A", "A by S, S of A"),
    "both ends named": ("target,source / b,a / c,b / a,c", RING),
    "a synonym beside the word": ("head,relation,tail,source / a,r,b,x / b,r,a,y", "a r b, b r a"),
    "networkx": ("a b {} / b c {} / c a {'colour': 'dark red', 'x': [1, {'weight': 3}]}", RING),
    "networkx with commas": ("a,b,{} / b,c,{'p': 1, 'q': 2} / c,a,{}", RING),
    "networkx with relations": ("a b {'type': 'r'} / b a {'type': 's'}", "a r b, b s a"),
    "Neo4j": (":START_ID(P),:END_ID(P),:TYPE / a,b,K / b,c,K / c,a,L", "a K b, b K c, c L a"),
    "index of pandas": (",0,1 / 0,a,b / 1,b,c / 2,c,a", RING),
    "N-Triples": ("<a>→<p>→<b> . / # note / <b> <p> _:c. / _:c <p> <\\u0061> <g> .", None),
    "quoted break": ('source,type,target,note / a,link,b,"x / y" / b,link,c, / c,link,a,z', RING),
    "quoted break in tabs": ('s→p→o→note / a→link→b→"x / y" / b→link→c→z / c→link→a→z', RING),
    "a score beside the ends": ("#node1→node2→score / a→b→.5 / b→c→.5 / c→a→.5", RING),
    "ends that never meet": ("u1 i1 / u1 i2 / u2 i2", "u1 i1, u1 i2, u2 i2"),
    "an edge that counts from 0": ("0,1 / 1,2 / 2,3 / 3,1", "0 1, 1 2, 2 3, 3 1"),
    "a schema": (
        "knows→type→P / ann→knows→bob / cy→likes→di / likes→type→P",
        "knows type P, ann knows bob, cy likes di, likes type P",
    ),
    "psql": (" source | target / --------+------- /  a | b /  b | c /  c | a / (3 rows)", RING),
    "Markdown": (
        "``` / | source | target | / |---|---| / | a | b | / | b | c | / | c | a | / ```",
        RING,
    ),
    "a footer": ("source,target / a,b / b,c / c,a /  / Exported by the shop", RING),
    "a count below": ("a→b / b→c / c→a / 3 rows selected.", RING),
    "a total": ("source,target / 1,2 / 2,3 / Total,5", "1 2, 2 3"),
    "a wide title": ("Our graph, March / source,target / a,b / b,c / c,a", RING),
    "R": ('"from" "to" / "1" "a" "b" / "2" "b" "c" / "3" "c" "a"', RING),
    "an id beside the ends": ("id,source,target / 1,a,b / 2,b,c / 3,c,a", RING),
    "short rows": ("source,target,date / a,b,2024-01-01 / b,c / c,a", RING),
    "whole floats": ("source,target / 1,2.0 / 2.0,3.0 / 3,1.0", "1 2, 2 3, 3 1"),
    "versions": ("source,target / 1.0,1.1 / 1.1,2.0", "1.0 1.1, 1.1 2.0"),
    "no-break spaces": ("source,target / a\xa0,b / b,\xa0c / c,a", RING),
    "bars in names": ("source,target / x|1,x|2 / x|2,x|3", "x|1 x|2, x|2 x|3"),
    "JSON Lines": ('{"target": "b", "source": "a"} /  / {"source": "b", "target": 1}', "a b, b 1"),
    "many comments": ("# a note\n" * 2100 + "a b / b c / c a", RING),
    "megabytes of comments": ("% on and on and on\n" * 99_000 + "a,b / b,c / c,a", RING),
    "tight comments": ("#note\n" * 2100 + "a,b / b,c / c,a", RING),
}


@pytest.mark.parametrize("case", READ)
def test_read_with_no_flag_and_no_warning(case):
    text, edges = READ[case]
    assert doubts(write(text)) == ""
    assert named_edges("graph") == edges_of(edges or "<a> <p> <b>, <b> <p> _:c, _:c <p> <a>")


# The text, the flags that are offered in turn, and the graph that they lead to.
ADVISED = {
    "relation last": (
        "a→b→likes / b→c→likes / c→d→likes / d→a→knows / a→c→knows",
        ["--columns head,tail,relation"],
        "a likes b, b likes c, c likes d, d knows a, a knows c",
    ),
    "relation first": (
        "likes,a,b / likes,b,c / knows,c,a",
        ["--columns relation,head,tail"],
        "a likes b, b likes c, c knows a",
    ),
    "row numbers": ("0,a,b / 1,b,c / 2,c,a", ["--columns _,head,tail"], RING),
    "play counts": (
        "1→7→120 / 2→7→15 / 3→8→2 / 4→8→40 / 5→7→3 / 6→8→1",
        ["--columns head,tail,weight"],
        "1 7, 2 7, 3 8, 4 8, 5 7, 6 8",
    ),
    "actions": (
        " / ".join(f"u{n % 3},i{n},{'buy' if n % 2 else 'see'}" for n in range(6)),
        ["--columns head,tail,relation"],
        ", ".join(f"u{n % 3} {'buy' if n % 2 else 'see'} i{n}" for n in range(6)),
    ),
    "numbered header": ("0,1,2 / a,r,b / b,r,c / c,r,a", ["--header"], "a r b, b r c, c r a"),
    "few actions": (
        "u1,s1,view / u1,s2,buy / u2,s1,view / u2,s3,view / u3,s2,buy",
        ["--columns head,tail,relation"],
        "u1 view s1, u1 buy s2, u2 view s1, u2 view s3, u3 buy s2",
    ),
    "a source that is no head": (
        "head,tail,source / a,b,x / b,c,x / c,a,y",
        ["--columns head=head,tail=tail"],
        RING,
    ),
    "lists on several rows": (
        "a→b / b→a c / a→c / c→a",
        ["--list-separator space"],
        "a b, b a, b c, a c, c a",
    ),
    "header of marks": ("?x→?y / a→b / b→c / c→a", ["--header"], RING),
    "sizes": ("4 5 / 0 1 / 1 2 / 2 3 / 3 0 / 0 2", ["--header"], "0 1, 1 2, 2 3, 3 0, 0 2"),
    "lists": (
        "a→b c / b→c / c→a b d / d→a",
        ["--list-separator space"],
        "a b, a c, b c, c a, c b, c d, d a",
    ),
    "lists with commas": ("a→b,c / b→c / c→a", ["--list-separator ','"], "a b, a c, b c, c a"),
    "ragged": (
        "1 2 3 4 / 2 3 4 / 3 4 / 4 1",
        ["--format adjlist"],
        "1 2, 1 3, 1 4, 2 3, 2 4, 3 4, 4 1",
    ),
    "ragged with colons": ("a: b c / b: c / c: a", ["--format adjlist"], "a b, a c, b c, c a"),
    "two other kinds": ("shopId,aisleId / 1,1 / 2,1 / 2,2", ["--bipartite"], "1 1, 2 1, 2 2"),
    "a mention": ("# from a bipartite graph / a b / b c / c a", ["--no-bipartite"], RING),
    "NULL among integers": ("source,target / 1,2 / NULL,3", ["--drop-incomplete"], "1 2"),
    "rounded ids": ("source,target / 1,2 / 1.2E+11,3", ["--exact-names"], "1 2, 1.2E+11 3"),
    "OpenKE": (
        "4 / 0 1 0 / 1 2 0 / 2 3 1 / 3 0 1",
        ["--skip-lines 1 --columns head,tail,relation"],
        "0 0 1, 1 0 2, 2 1 3, 3 1 0",
    ),
    "MovieLens": (
        "1::10::5::900000000 / 1::11::3::900000001",
        ["--columns head,tail,weight,_"],
        "1 10, 1 11",
    ),
    "stray quotes": (
        'source,target / a,"b / c,d" / "b,a',
        ["--no-quotes"],
        'a "b, c d", "b a',
    ),
}


@pytest.mark.parametrize("case", ADVISED)
def test_advice_leads_to_the_graph(case):
    text, steps, edges = ADVISED[case]
    words, listed = [write(text)], call("partition", "--help")[1]
    for step in steps:
        message = doubts(*words)
        assert all(word in message for word in shlex.split(step)), message
        assert all(flag in listed for flag in re.findall(r"--[a-z-]+", message))
        words += shlex.split(step)
    assert doubts(*words) == ""
    assert named_edges("graph") == edges_of(edges)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(a, b) / (b, c) / (c, a)", "differ only by marks"),
        ("a,b. / b,c. / c,a.", "differ only by marks"),
        ("a b {} / New York b {}", "line 2"),
        ("%%MatrixMarket matrix coordinate pattern general / 3 3 3 / 2 1", "declares 3 entries"),
        ("%%MatrixMarket matrix coordinate pattern general / 3 3 1 / 0 1", "counts from 1"),
        ("%%MatrixMarket matrix array real general / 1 1 / 2", "coo_array"),
        ("<a> <p> <b> . / <b> <p> <c> . / <c> <p>", "line 3"),
        ('<a> <p> "only text" .', "no edge between two nodes"),
        ("@prefix a: <b> . / a:x a:p a:y .", "Turtle"),
        ('{"source": 1, "target": 2} / {"source": 2, "targ', "line 2"),
        ("digraph G { / a -> b; / }", "DOT"),
    ],
)
def test_conclusive_faults_are_refused(text, cause):
    assert cause in refusal("partition", write(text), out="graph")


def test_strict_makes_a_warning_an_error():
    flags = {"partitions": 1, "dim": 8, "out": "graph"}
    assert "--dim has no effect" in refusal("partition", write("a b / b a"), strict=True, **flags)
    assert not Path("graph/manifest.json").exists()


def test_two_spellings_of_a_relation_a_class_or_a_node():
    assert "'Likes' and 'likes' would be two relations" in doubts(write("a likes b / b Likes a"))
    assert doubts("e.txt", exact_names=True) == ""
    write("node,label / a,café / b,cafe\u0301", "l.csv")
    assert "two classes" in doubts(write("a b / b a"), labels="l.csv")
    for twin in ("Le\xa0Café", "Le Cafe\u0301", "Le Café\u200b"):
        message = doubts(write(f"source,target / Le Café,b / b,{twin}"))
        assert "would be two nodes" in message and "'Le Caf" in message
    assert doubts(write("source,target / Le\xa0Café,b / b,Le\xa0Café")) == ""


def test_related_columns_and_denials_are_not_two_kinds():
    assert doubts(write("# not bipartite / user_id,friend_id / 1,2 / 2,1")) == ""


def weights_by_edge():
    names = node_names("graph")
    pairs = [(names[head], names[tail]) for head, _, tail in np.load(file_of("graph", "train"))]
    return dict(zip(pairs, np.load(file_of("graph", "weights")).tolist(), strict=True))


def test_a_weight_far_down_a_networkx_file_counts():
    write("a b {}\n" * 200_000 + "b a {'x': 'y', 'weight': np.float64(2.5)}")
    gemb("partition", "e.txt", out="graph")
    assert weights_by_edge() == {("a", "b"): 1, ("b", "a"): 2.5}
    gemb("partition", write("a b {} / b a {}"), columns="head,tail,_", out="graph")
    assert named_edges("graph") == edges_of("a b, b a")


def test_a_matrix_tells_its_kind():
    write("%%MatrixMarket matrix coordinate pattern symmetric / % x / 3 3 3 / 2 1 / 3 1 / 3 2")
    summary = gemb("partition", "e.txt", strict=True, out="graph")
    assert (summary["nodes"], summary["edges"]["train"]) == (3, 3)
    assert manifest("graph")["meta"]["undirected"]
    assert gemb("partition", "e.txt", bipartite=True, out="graph")["edges"]["train"] == 6
    write("%%MatrixMarket matrix coordinate real general / 2 3 2 / 1 1 .5 / 2 3 -4")
    assert "head,tail,_" in refusal("partition", "e.txt", out="graph")
    summary = gemb("partition", "e.txt", columns="head,tail,_", out="graph")
    assert summary["sides"] == {"head": 2, "tail": 2}


def test_literals_are_counted_and_lone_nodes_are_kept():
    write('<a> <p> <b> . / <a> <n> "Red \\"Fox\\" <c> ."@en . / <b> <p> <a> . / <b> <n> "1"^^<i> .')
    summary = gemb("partition", "e.txt", out="graph")
    assert [summary[key] for key in ("nodes", "relations", "literals_left_out")] == [2, 1, 2]
    assert gemb("partition", write("a b / b a / c", "e.adjlist"), out="graph")["nodes"] == 3


@pytest.mark.parametrize("header", ["#node1→node2→score", "# x / #node1→node2→odd / # y"])
def test_named_columns_find_their_header(header):
    write(header + " / a→b→1 / b→c→2 / c→a→3")
    assert doubts("e.txt", columns="head=node1,tail=node2") == ""
    assert named_edges("graph") == edges_of(RING)


def test_a_quoted_break_at_the_end_of_a_chunk_keeps_line_numbers():
    rows = "".join(f'{n},r,{n + 1},"some text\nand more\n\nof it"\n' for n in range(70_000))
    Path("e.csv").write_text("source,type,target,note\n" + rows)
    assert gemb("partition", "e.csv", memory="1M", out="graph")["edges"]["train"] == 70_000
    Path("e.csv").write_text("source,type,target,note\n" + rows + "7\n")
    assert "line 280002" in refusal("partition", "e.csv", memory="1M", out="graph")


def test_hive_folders():
    frame = pd.DataFrame({"src": list("abc"), "dst": list("bca"), "relation": ["x y", "z", "z"]})
    frame.assign(date="2024-01-02").to_parquet("hive", partition_cols=["date", "relation"])
    expected = [("a", "x y", "b"), ("b", "z", "c"), ("c", "z", "a")]
    for paths in (["hive"], list(Path("hive").glob("*/*/*"))):
        assert (doubts(*paths), named_edges("graph")) == ("", expected)
    frame.rename(columns={"relation": "kind"}).to_parquet("other", partition_cols=["kind"])
    assert "relation=kind" in doubts("other")
    assert (doubts("other", columns="relation=kind"), named_edges("graph")) == ("", expected)
    assert (doubts("other", columns="head,tail,relation"), named_edges("graph")) == ("", expected)
    Path("hive/_delta_log").mkdir()
    assert all("Delta" in doubts(path) for path in ("hive", "hive/date=2024-01-02"))


@pytest.mark.parametrize("header", ["source,target", "left_page,right_page"])
def test_parts_with_no_rows_are_passed_over(header):
    write(header, "parts/part-0.csv")
    write(f"{header} / 1,2 / 2,3 / 3,1", "parts/part-1.csv")
    Path("parts/part-2.csv.gz").write_bytes(gzip.compress(b""))
    assert (doubts("parts"), named_edges("graph")) == ("", edges_of("1 2, 2 3, 3 1"))


def test_a_folder_of_splits_and_files_of_several_types():
    for split, text in (("train", "a b / b c / c a"), ("valid", "b a"), ("test", "a c")):
        write(text, f"set/{split}.txt")
    assert (doubts("set"), named_edges("graph", "test")) == ("", edges_of("a c"))
    assert named_edges("graph") == edges_of(RING)
    assert "drop --holdout" in doubts("set", holdout=0.1)
    write("a b", "set/more.txt")
    assert "more.txt is named for no split" in doubts("set")
    assert (doubts("set", columns="split=_"), len(named_edges("graph"))) == ("", 6)
    assert doubts("set/train.txt", valid="set/valid.txt", test="set/test.txt") == ""
    for name in ("user_business", "business_city", "part-0", "part-1"):
        write("1→1 / 1→2 / 2→1", f"{name[:4] == 'part'}/{name}.dat")
    assert "--edges business:business_city:city=" in doubts("False")
    assert doubts("True") == ""


def test_held_out_edges_that_train_or_have_no_weight():
    rng = np.random.default_rng(0)
    train, test = (rng.integers(700, size=(count, 2)).tolist() for count in (300_000, 80_000))
    write_edges("train.tsv", train)
    write_edges("test.tsv", [("src", "dst", "weight"), *((*e, e[0] % 2 / 2) for e in test)])
    flags = {"test": "test.tsv", "undirected": True, "partitions": 3, "memory": "1M"}
    summary = gemb("partition", "train.tsv", out="graph", **flags)
    true = [edge for edge in test if edge[0] % 2]
    held_out = set(map(frozenset, true))
    kept = [edge for edge in train if frozenset(edge) not in held_out]
    for split, edges in (("train", kept), ("test", true)):
        found = [sorted((int(head), int(tail))) for head, _, tail in named_edges("graph", split)]
        assert sorted(found) == sorted(map(sorted, edges))
    assert summary["taken_out_of_train"] == len(train) - len(kept)
    assert summary["held_out_zero_weights"] == len(test) - len(true)
    write_edges("train.tsv", kept)
    assert gemb("partition", "train.tsv", out="clean", **flags)["warnings"] == []
    assert checksums("clean") == checksums("graph")


def test_parquet_ids_of_other_types():
    ids = [uuid.UUID(int=7 << 90), uuid.UUID(int=255)]
    for column, names in (
        (pa.array(["a", "b"], pa.string_view()), "ab"),
        (pa.array([each.bytes for each in ids], pa.uuid()), list(map(str, ids))),
        (pa.array([Decimal(0), Decimal(20)], pa.decimal128(38, 10)), ["0", "20"]),
    ):
        other = pa.concat_arrays([column[1:], column[:1]])
        pq.write_table(pa.table({"src": column, "dst": other}), "e.parquet")
        gemb("partition", "e.parquet", out="graph")
        assert sorted(node_names("graph")) == sorted(names)


def features_by_name(graph):
    sides = pd.read_parquet(file_of(graph, "nodes")).itertuples(index=False, name=None)
    return dict(zip(sides, np.load(file_of(graph, "features")).tolist(), strict=True))


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(5, 9, 2, name="node"), pd.Index([5, 7], name="paper_id")]
)
def test_the_index_of_pandas_is_the_node(index):
    pd.DataFrame({"x": [7, 5], "y": [1, 2]}, index).to_parquet("x.parquet")
    gemb("partition", write("5 7 / 7 5"), features="x.parquet", out="graph")
    assert features_by_name("graph") == {("5",): [7, 1], ("7",): [5, 2]}


@pytest.mark.parametrize("kind", [{}, {"bipartite": True}])
def test_exported_text_is_read_back(kind):
    write("a b→50%20 / 50%20→c:d / c:d→a b")
    gemb("partition", "e.txt", out="graph", **kind)
    gemb("train-embeddings", "graph", dim=4, epochs=0, out="model")
    gemb("partition", "e.txt", features="model", out="expected", **kind)
    for name in ("x.tsv", "x.vec"):
        gemb("export", "model", to=name)
        gemb("partition", "e.txt", features=name, out="again", **kind)
        assert features_by_name("again") == features_by_name("expected")
    assert gemb("train-embeddings", "graph", init="x.vec", epochs=0, out="warm")["dim"] == 4


def test_text_flags_reach_the_files_that_they_fit():
    write("a,1;2 / b,3;4", "x.csv")
    assert "--delimiter" in doubts(write("a b / b a"), features="x.csv")
    assert doubts("e.txt", features="x.csv", delimiter=",").count("'1;2'") == 1
    write("a~7 / b~8", "x.csv")
    assert doubts("e.txt", features="x.csv", delimiter="~") == ""
    write("left,right / a,b / b,a")
    write("a,7 / b,8", "x.csv")
    assert doubts("e.txt", features="x.csv", header=True) == ""
    assert features_by_name("graph") == {("a",): [7], ("b",): [8]}


def test_predict_reads_the_same_formats(shared):
    write("n1 n2 {'relation': 'r0'} / n2 n3 {'relation': 'r1'}")
    results = gemb("predict", shared / "model1", edges="e.txt")["results"]
    assert [(row["head"], row["relation"]) for row in results] == [("n1", "r0"), ("n2", "r1")]


def test_skipping_many_lines_and_urls():
    write("a title that runs on\n" * 120_000 + "a,b / b,c / c,a")
    assert (doubts("e.txt", skip_lines=120_000), named_edges("graph")) == ("", edges_of(RING))
    assert "lower --skip-lines" in doubts("e.txt", skip_lines=10**20)
    assert "https://example.org/e.tsv is a URL" in doubts("https://example.org/e.tsv")


def test_a_named_format_can_be_piped():
    line = command("partition", "-", out="graph", quiet=True)
    subprocess.run(line, input=b"a b {}\nb c {}\nc a {}\n", check=True)
    assert named_edges("graph") == edges_of(RING)


def test_a_file_of_the_same_name_size_and_time_is_another_input():
    for name, text in (("d1/e.tsv", "a→b / b→a"), ("d2/e.tsv", "c→d / d→c")):
        os.utime(write(text, name), ns=(1, 1))
        assert not gemb("partition", name, out="graph")["reused"]
    assert gemb("partition", "d1/../d2/e.tsv", out="graph")["reused"]


def test_a_graph_of_an_earlier_release_is_read_again_once():
    stored = Path(__file__).parent.parent / "stored" / "format-1"
    shutil.copytree(stored / "graph", "graph")
    time = manifest("graph")["inputs"]["train"][0][1][1]
    os.utime(shutil.copy(stored / "edges.tsv", "."), ns=(time, time))
    flags = {"holdout": 0.1, "partitions": 3, "out": "graph"}
    assert not gemb("partition", "edges.tsv", **flags)["reused"]
    assert named_edges("graph") == named_edges(stored / "graph")
    assert gemb("partition", "edges.tsv", **flags)["reused"]


def test_a_lone_first_edge_among_many_is_no_header():
    pairs = "".join(f" / {n} {n + 40}" for n in range(3, 40)) + " / 50 3"
    assert doubts(write("0 41" + pairs)) == doubts(write("2023 2024" + pairs)) == ""


def test_a_small_graph_of_many_relations_is_not_questioned():
    rng = np.random.default_rng(0)
    rows = [(f"n{h}", f"r{r}", f"n{t}") for h, r, t in rng.integers((14, 55, 14), size=(900, 3))]
    assert doubts(write_edges("e.tsv", rows)) == ""
