"""A file as users save or type it gives the same graph, or a message that names the cause."""

import gzip
import subprocess
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import command, gemb, named_edges, refusal, write_edges

TRIPLES = [
    ("ann", "knows", "bob"),
    ("bob", "likes", "C#"),
    ("C#", "knows", "007"),
    ("007", "likes", "ann"),
]


def lines(separator, rows=TRIPLES, wrap=""):
    return "".join(separator.join(wrap + each + wrap for each in row) + "\n" for row in rows)


def read(text, **flags):
    Path("edges.txt").write_bytes(text.encode())
    gemb("partition", "edges.txt", out="graph", force=True, **flags)
    return named_edges("graph")


def refused(text, **flags):
    Path("edges.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return refusal("partition", "edges.txt", out="graph", **flags)


SAME_GRAPH = {
    "tab": lines("\t"),
    "comma": lines(","),
    "semicolon": lines(";"),
    "bar": lines("|"),
    "space": lines(" "),
    "aligned": lines("   ").replace("\n", " \n "),
    "comma and space": lines(", "),
    "CRLF": lines(",").replace("\n", "\r\n"),
    "CR": lines(",").replace("\n", "\r"),
    "byte-order mark": "\ufeffhead,relation,tail\n" + lines(","),
    "no last line end": lines("\t")[:-1],
    "quoted": lines(",", wrap='"'),
    "quoted with tabs": lines("\t", wrap='"'),
    "quoted with spaces": lines(" ", wrap='"'),
    "quoted and padded": lines(", ", wrap='"'),
    "comments": "# made by hand\n% today\n"
    + lines("\t", TRIPLES[:2])
    + "#more\n"
    + lines("\t", TRIPLES[2:]),
    "comment as wide as a row": "# two words\n" + lines(" ") + "# the end\n",
    "blank lines": "\n\n" + lines(",").replace("\n", "\n  \n,,\n"),
    "header": "Source,Relation,Target\n" + lines(","),
    "header in capitals": "SUBJECT\tPREDICATE\tOBJECT\n" + lines("\t"),
    "header twice": 2 * "head,relation,tail\n" + lines(","),
    "header in a comment": "# FromNodeId\tType\tToNodeId\n" + lines("\t"),
    "header in another order": "target,source,type\n"
    + lines(",", [(t, h, r) for h, r, t in TRIPLES]),
    "title": "Who knows whom\nhead,relation,tail\n" + lines(","),
    "title with a comma": "Export, March\n\nhead,relation,tail\n" + lines(","),
    "padded title": "Export,,\n,,\nhead,relation,tail\n" + lines(","),
    "title set apart": "Export\n\n" + lines("\t"),
    "trailing separators": lines(",").replace("\n", ",\n"),
    "some trailing tabs": lines("\t").replace("bob\n", "bob\t\n"),
    "index of pandas": ",head,relation,tail\n"
    + lines(",", [(str(i), *r) for i, r in enumerate(TRIPLES)]),
    "remarks column": "head,relation,tail,Remarks\n" + lines(",").replace("\n", ",seen\n"),
    "time column": "head,relation,tail,timestamp\n" + lines(",").replace("\n", ",1700000000\n"),
}


@pytest.mark.parametrize("variant", SAME_GRAPH)
def test_same_graph(variant):
    assert read(SAME_GRAPH[variant]) == sorted(TRIPLES)


REFUSED = {
    "empty": ("", "is empty"),
    "only a header": ("source,target\n", "no data"),
    "only comments": ("# nothing here\n", "no data"),
    "short row": ("a\tb\n\nc\td\ne\nf\tg\n", "edges.txt, line 4: the tail is missing"),
    "long row": ("a,b\nc,d\ne,f,g\n", "line 3: 3 field"),
    "short first row": ("a,b\nc,r,d\ne,r,f\n", "line 1: 'a,b' could be a title"),
    "short row far down": ("1,2\n" * 400_000 + "3\n", "line 400001"),
    "empty name": ("a,b\nc,\nb,c\n", "line 2: the tail is missing"),
    "stray quote": ('a,b\n"c,d\ne,f"\ng,h\n', "line 2: a quote"),
    "weights": ("a b 0.5\nb c 2\n", "--columns head,tail,weight"),
    "ratings": ("".join(f"{n} {n + 1} {n % 5 + 1}\n" for n in range(50)), "--columns"),
    "timestamps": ("".join(f"{n} {n % 3} {1_700_000_000 + n}\n" for n in range(50)), "--columns"),
    "dates": ("a,b,2024-01-02\nb,c,2024-01-03\n", "--columns"),
    "unknown third column": ("user,item,event\na,b,buy\n", "--columns head=user,tail=item"),
    "a header that lacks a title": ("source,target\n1,a,b\n2,b,c\n", "2 title(s)"),
    "three integers": ("".join(f"{n} {n % 2} {n + 1}\n" for n in range(20)), "--columns"),
    "a known word above isolated edges": ("person,friend\nann,bob\ncy,di\n", "--header"),
    "cut off in an unused column": ("source,target,time\n1,20,5\n2,30,6\n3,1", "cut short"),
    "four columns": ("a,b,c,d\ne,f,g,x\n", "--columns"),
    "one column": ("ann\nbob\n", "--delimiter"),
    "two separators": ("a,b;c\nd,e;f\n", "--delimiter"),
    "tabs and spaces": ("1 2\t5\n2 3\t7\n", "--delimiter"),
    "numbered header": ("protein1,protein2\nann,bob\nbob,cy\n", "--header"),
    "unknown header": ("person,friend\nann,bob\nbob,cy\ncy,ann\n", "--header"),
    "title as wide as a row": ("My graph\nsource target\nann bob\nbob cy\n", "--skip-lines 1"),
    "hashtag or comment": ("#python\tann\nann\tbob\nbob\tcy\n", "--no-comments"),
    "comment or row": ("ann,bob\n# well, yes\nbob,ann\n", "line 2"),
    "Matrix Market": ("%%MatrixMarket matrix\n3 3 2\n1 2\n2 3\n", "`coordinate`"),
    "Latin-1": (b"a,b\ncaf\xe9,c\n", "line 2: not UTF-8"),
    "UTF-16": ("a,b\n".encode("utf-16"), "not UTF-8"),
    "name of a megabyte": ("a,b\n" * 10 + "x" * 2**20 + ",c\n", "line 11: the head has 1048576"),
    "no line ends": ("x" * 2**24, "longer than the limit"),
    "negative weight": ("source,target,weight\na,b,1\nb,c,-2\n", "line 3: the weight"),
    "weight in words": ("source,target,weight\na,b,1\nb,c,high\n", "line 3: the weight 'high'"),
    "NaN weight": ("source,target,weight\na,b,nan\n", "line 2: the weight"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_refused_by_name(fault):
    text, message = REFUSED[fault]
    assert message in refused(text)
    assert not Path("graph/manifest.json").exists()


def test_each_flag_settles_its_ambiguity():
    assert len(read(REFUSED["unknown header"][0], header=True)) == 3
    assert len(read(REFUSED["unknown header"][0], no_header=True)) == 4
    assert len(read(REFUSED["hashtag or comment"][0], comments=True)) == 2
    assert len(read(REFUSED["hashtag or comment"][0], no_comments=True)) == 3
    assert len(read(REFUSED["title as wide as a row"][0], skip_lines=1)) == 2
    assert len(read(REFUSED["Matrix Market"][0], skip_lines=2)) == 2
    assert read("a,b;c\n", delimiter=";") == [("a,b", "link", "c")]
    assert read('"a,b\n', no_quotes=True) == [('"a', "link", "b")]
    assert read("1 2\t5\n", delimiter="space", columns="head,tail,_") == [("1", "link", "2")]
    assert read("When,Who,What\n9,x,y\n", header=True, columns="tail=what,head=Who") == [
        ("x", "link", "y")
    ]


def test_a_first_row_among_isolated_edges_is_reported():
    write_edges("e.tsv", [("zoe", "yan"), ("ann", "bob"), ("cy", "di"), ("ed", "flo")])
    assert "e.tsv, line 1" in gemb("partition", "e.tsv", out="graph")["possible_headers"][0]


def test_names_are_opaque():
    pairs = [("007", "7"), ("NA", "null"), ("#tag", "7"), ('"Weird" Al', "a, b"), ("é", "=1+1")]
    assert read(lines("\t", pairs)) == sorted((h, "link", t) for h, t in pairs)


@pytest.mark.parametrize(
    "rows",
    [
        [("node1", "node2"), ("node3", "node4"), ("node4", "node5")],
        [("user1", "item1"), ("user2", "item2")],
        [("s", "t"), ("t", "x"), ("x", "s")],
        [("#a", "b"), ("b", "#a"), ("#c", "b")],
        [("00260881", "_hypernym", "00260622"), ("00260622", "_hypernym", "01332730")],
    ],
)
def test_a_first_row_of_data_is_kept(rows):
    assert len(read(lines("\t", rows))) == len(rows)


@pytest.mark.parametrize("header", ["id_1,id_2", "left_page,right_page", "u,v"])
def test_words_above_numbers_are_a_header(header):
    assert read(header + "\n1,2\n2,3\n3,1\n") == [
        ("1", "link", "2"),
        ("2", "link", "3"),
        ("3", "link", "1"),
    ]


def test_compressed_files_pipes_and_directories():
    text = lines("\t").encode()
    Path("e.tsv.gz").write_bytes(gzip.compress(text))
    with pa.output_stream("e.tsv.zst") as stream:
        stream.write(text)
    Path("parts").mkdir()
    Path("parts/_SUCCESS").write_text("done")
    write_edges("parts/0.tsv", TRIPLES[:3])
    pd.DataFrame(TRIPLES[3:], columns=["a", "b", "c"], index=["x"]).to_parquet("parts/1")
    for source in ("e.tsv.gz", "e.tsv.zst", "parts"):
        gemb("partition", source, out="graph")
        assert named_edges("graph") == sorted(TRIPLES)
    for count in (4, 3):
        piped = lines(",", TRIPLES[:count]).encode()
        subprocess.run(command("partition", "-", out="graph", quiet=True), input=piped, check=True)
        assert named_edges("graph") == sorted(TRIPLES[:count])


def test_damaged_and_missing_files():
    Path("e.gz").write_bytes(gzip.compress(lines("\t").encode() * 1000)[:-20])
    assert "cut short" in refusal("partition", "e.gz", out="graph")
    Path("e.parquet").write_text("not Parquet")
    assert "not a whole Parquet" in refusal("partition", "e.parquet", out="graph")
    assert "nowhere.tsv does not exist" in refusal("partition", "nowhere.tsv", out="graph")


def test_parquet_ids_of_64_bits_nulls_and_floats():
    ids = pa.array([2**64 - 1, 2**53 + 1], pa.uint64())
    pq.write_table(pa.table({"src": ids, "dst": ids[::-1], "weight": [1.5, 2]}), "e.parquet")
    gemb("partition", "e.parquet", out="graph")
    assert named_edges("graph")[0] == (str(2**64 - 1), "link", str(2**53 + 1))
    for column, message in [
        (["a", None], "row 2"),
        ([0.5, 1.5], "not names"),
        (["a", "b\nc"], "line break"),
    ]:
        pq.write_table(pa.table({"src": ["a", "b"], "dst": column}), "e.parquet")
        assert message in refusal("partition", "e.parquet", out="graph")


@pytest.mark.parametrize(
    "spec", ["head", "head,head", "head,tail,colour", "head,tail", "head=x,tail=y"]
)
def test_bad_columns(spec):
    assert "--columns" in refused(lines(","), columns=spec)
