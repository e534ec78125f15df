"""What a file says of itself is acted on, in edges and in the tables of their nodes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from tests.partition.typed import node_table, typed_edges, typed_ids, write
from tests.support import checksums, file_of, gemb, manifest, named_edges, node_names, refusal


def partition(text, *words, **flags):
    return gemb("partition", write("e.csv", text), *words, strict=True, out="g", **flags)


def features(graph="g"):
    return dict(zip(node_names(graph), np.load(file_of(graph, "features")).tolist(), strict=True))


def labels(graph="g"):
    table = pd.read_parquet(file_of(graph, "labels")).sort_values("node")
    return table[["node", "label", "split"]].fillna("").to_numpy().tolist()


@pytest.mark.parametrize(
    "top", ["user_id,item_id", "Reader;Article", "visitorid\titemid", "% bip", "# Bipartite graph"]
)
def test_two_kinds_in_the_header_are_two_sides(top):
    separator = next((each for each in ";\t" if each in top), ",")
    summary = partition(top + " / 1,1 / 1,2 / 2,2".replace(",", separator))
    assert summary["sides"] == {"head": 2, "tail": 2}
    assert gemb("partition", "e.csv", no_bipartite=True, out="g")["nodes"] == 2


@pytest.mark.parametrize(
    "header", ["user_id,friend_id", "employee_id,manager_id", "citing,cited", "id_1,id_2"]
)
def test_one_kind_in_the_header_is_one(header):
    assert partition(header + " / 1,2 / 2,3 / 3,1")["nodes"] == 3


@pytest.mark.parametrize(
    "text", ["# Undirected graph: x / a,b / b,a", "Source,Target,Type / a,b,Undirected"]
)
def test_a_file_may_say_that_it_is_undirected(text):
    partition(text)
    assert manifest("g")["meta"]["undirected"]


@pytest.mark.parametrize("title", ["split", "subset"])
def test_a_column_of_splits(title):
    summary = partition(f"source,target,{title} / a,b,Train / b,c,train. / c,a,val / a,c,TEST")
    assert summary["edges"] == {"train": 2, "valid": 1, "test": 1}
    assert named_edges("g", "test") == [("a", "link", "c")]


def test_an_unknown_split_is_refused():
    write("e.csv", "source,target,split / a,b,train / b,c,later")
    assert "line 3: the split is 'later'" in refusal("partition", "e.csv", out="g")
    assert gemb("partition", "e.csv", columns="split=_", out="g")["edges"]["train"] == 2


def test_a_repeat_in_a_log_stays_in_its_history():
    write("t.csv", "user,item,time / 1,1,7 / 2,1,8")
    summary = partition("user,item,time / 1,1,1 / 1,2,2 / 2,2,3", test="t.csv")
    assert (summary["edges"]["train"], summary["held_out_in_train"]) == (3, 1)


@pytest.mark.parametrize(
    "text",
    [
        "source,source_type,relation,target,target_type / 1,user,rates,1,film / 1,film,has,1,genre",
        "relation,y_id,y_type,x_id,x_type / rates,1,film,1,user / has,1,genre,1,film",
    ],
)
def test_types_beside_the_ids(text):
    write("n.csv", "id,type,name / 1,Film,Alien")
    columns = {"columns": "head=x_id,tail=y_id,relation=relation"} if "x_id" in text else {}
    partition(text, nodes="n.csv", **columns)
    assert typed_edges("g") == ["film:1 has genre:1", "user:1 rates film:1"]
    write("a.csv", "1,1")
    flags = "--edges=user:rates:film=a.csv", "--edges=film:has:genre=a.csv"
    gemb("partition", *flags, nodes="n.csv", out="flags")
    assert checksums("g") == checksums("flags")
    write("e.csv", text.replace("genre", "FILM"))
    assert "'FILM' and 'film' would be two types" in refusal(
        "partition", "e.csv", out="g", **columns
    )


def test_the_index_of_pandas_comes_first():
    frame = pd.DataFrame({"citing": [1, 2, 2], "cited": [2, 3, 4]})
    for each in (frame.set_index("citing"), frame.set_index(["citing", "cited"]), frame[::-1]):
        each.to_parquet("e.parquet")
        gemb("partition", "e.parquet", strict=True, out="g")
        assert [edge[::2] for edge in named_edges("g")] == [("1", "2"), ("2", "3"), ("2", "4")]


@pytest.mark.parametrize("missing", ["", "NULL", "\\N", "nan", "NA"])
def test_a_missing_id_is_no_node(missing):
    write("e.csv", f"customer_id,product_id / 1,10 / {missing},11 / {missing},12")
    message = refusal("partition", "e.csv", out="g")
    assert "line 3: the head is missing" in message and "--drop-incomplete" in message
    summary = gemb("partition", "e.csv", drop_incomplete=True, out="g")
    assert (summary["nodes"], summary["incomplete_rows"]) == (2, 2)


def test_floats_of_pandas_are_its_integers():
    frame = pd.DataFrame({"user": [17, None, 18], "item": list("abc")})
    frame.to_parquet("e.parquet")
    frame.to_csv("e.csv", index=False)
    frame.to_json("e.jsonl", orient="records", lines=True)
    for name in ("e.parquet", "e.csv", "e.jsonl"):
        gemb("partition", name, drop_incomplete=True, out="g")
        assert named_edges("g") == [("17", "link", "a"), ("18", "link", "c")]


@pytest.mark.parametrize(
    "text",
    [
        "movieId,genres / 1,War|Drama / 2,Drama",
        "movieId,genres / 1,War; Drama / 2,Drama / 3,",
        """movieId,genres / 1,"['War', 'Drama']" / 2,['Drama'] / 3,[]""",
        "movieId,genre / 1,War|Drama / 2,Drama",
        "movieId,title,genres / 1,Salt,War|Drama / 2,Moon,Drama / 3,Up,\\N",
        "movieId,genres / 1,['War' 'Drama'] / 2,['Drama']",
        '{"movieId": 1, "genres": ["War", "Drama"]} / {"movieId": 2, "genres": ["Drama"]}',
    ],
)
def test_a_list_gives_an_edge_for_each_name(text):
    gemb("partition", edges=f"movie:has:genre={write('g.txt', text)}", strict=True, out="g")
    assert [edge[::2] for edge in named_edges("g")] == [
        ("1", "Drama"),
        ("1", "War"),
        ("2", "Drama"),
    ]


@pytest.mark.parametrize(
    ("values", "weights"),
    [
        (["4,5", "3"], [4.5, 3]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
    ],
)
def test_decimal_commas_and_thousands(values, weights):
    partition(f"user;item;rating / 1;10;{values[0]} / 1;11;{values[1]}")
    assert sorted(np.load(file_of("g", "weights"))) == sorted(weights)


def test_a_comma_that_could_be_either_is_refused():
    write("e.csv", "user;item;weight / 1;10;1,234")
    assert "line 2: the weight '1,234'" in refusal("partition", "e.csv", out="g")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_flag(encoding):
    Path("e.csv").write_bytes("source,target\r\na,b\r\nb,café\r\n".encode(encoding))
    assert "--encoding" in refusal("partition", "e.csv", out="g")
    gemb("partition", "e.csv", encoding=encoding, out="g")
    assert sorted(node_names("g")) == ["a", "b", "café"]
    before = manifest("g")
    for wrong in ("ascii", "utf-32", "base64", "klingon"):
        assert "--encoding" in refusal("partition", "e.csv", encoding=wrong, out="g")
    assert manifest("g") == before


def test_a_broken_line_of_json_is_named():
    lines = [json.dumps({"source": n, "target": n + 1, "tags": {"a": [n]}}) for n in range(3000)]
    lines[2500] = lines[2500][:-5]
    Path("e.jsonl").write_text("\n".join(lines))
    assert "e.jsonl, line 2501" in refusal("partition", "e.jsonl", out="g")


def test_a_matrix_of_unsigned_integers():
    scipy.io.mmwrite("e.mtx", scipy.sparse.coo_array(np.array([[0, 3], [0, 0]], np.uint32)))
    gemb("partition", "e.mtx", out="g")
    assert named_edges("g") == [("1", "link", "2")]


@pytest.mark.parametrize(
    "header", ["timestamp,visitorid,event,shop_id,itemid", "order_id,shop_id,depot_id"]
)
def test_a_question_lists_the_columns_and_guesses_none(header):
    write("e.csv", header + " / " + ",".join("7" * len(header.split(","))))
    message = refusal("partition", "e.csv", out="g")
    assert all(repr(title) in message for title in header.split(","))
    assert "--columns head=NAME,tail=NAME" in message


EDGES = "source,target / 3,1 / 1,0 / 0,3"
FEATURES = {
    "pandas' counter": ",user_id,age / 0,3,30 / 1,1,40",
    "an unnamed index": ",age / 3,30 / 1,40",
    "the node last": "age,user_id / 30,3 / 40,1",
    "an unknown title": ",sku,age / 0,3,30 / 1,1,40 / 2,0,0",
    "a title and a footer": "Ages /  / id;age / 3;30,0 / 1;40,0 / (2 rows)",
    "numbered columns": "node,0 / 3,30 / 1,40",
    "JSON Lines": '{"id": 3, "age": 30} / {"age": 40, "id": 1}',
}


@pytest.mark.parametrize("case", FEATURES)
def test_the_node_of_features_is_found(case):
    partition(EDGES, features=write("x.txt", FEATURES[case]))
    assert features() == {"3": [30], "1": [40], "0": [0]}


@pytest.mark.parametrize("index", [[3, 1], pd.RangeIndex(2)])
def test_the_unnamed_index_of_a_frame_is_the_node(index):
    pd.DataFrame({"age": [30, 40], "adult": [True, False]}, index).to_parquet("x.parquet")
    partition(EDGES, features="x.parquet")
    assert [features()[str(node)] for node in index] == [[30, 1], [40, 0]]


def test_features_are_chosen_and_may_be_words_for_true_and_false():
    write("x.csv", "key,note,adult,age / 3,old,True,30 / 1,new,FALSE,40")
    assert "--feature-columns" in refusal(
        "partition", write("e.csv", EDGES), features="x.csv", out="g"
    )
    for spec in ("node=key,adult,age", "adult,age", "node,_,feature,feature"):
        partition(EDGES, features="x.csv", feature_columns=spec)
        assert features() == {"3": [1, 30], "1": [0, 40], "0": [0, 0]}


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("id,name,label,split / 1,Ann,a,train. / 3,Bob,b,Test / 0,Cy,NULL,test", {}),
        ("fold,topic,paper_id / train,a,1.0 / test,b,3.0", {}),
        ("1,a,train / 3,b,test", {}),
        ("x,y,z,w / 1,a,7,train / 3,b,8,test", {"label_columns": "node=x,label=y"}),
    ],
)
def test_labels_as_people_write_them(text, flags):
    partition(EDGES, labels=write("l.csv", text), **flags)
    assert labels() == [["1", "a", "train"], ["3", "b", "test"]]


def test_a_split_of_labels_is_read_or_named():
    write("l.csv", "node,label,split / 1,a,train / 3,b,trian")
    assert "line 3: the split is 'trian'" in refusal(
        "partition", write("e.csv", EDGES), labels="l.csv", out="g"
    )
    write("l.csv", "node,label,split / 1,a,train / 3,b,unused")
    assert partition(EDGES, labels="l.csv")["other_splits"] == ["unused"]


def test_the_title_of_an_end_tells_the_side_of_a_table():
    write("x.csv", "item_id,price / 1,5 / 2,6")
    partition("user_id,item_id / 1,1 / 1,2 / 2,2", features="x.csv")
    assert sorted(np.load(file_of("g", "features"))[node_table("g")["side"] == "tail", 0]) == [5, 6]


@pytest.mark.parametrize(
    "text",
    [
        "author_id,book_id,title / 2,1,Salt / 1,2,Moon",
        "1::Salt::War|Drama / 2::Moon::Drama",
        "book,title,year / 1,Salt,1999 / 2,Moon",
    ],
)
def test_the_books_are_the_books(text):
    write("r.csv", "reader,book / 1,1 / 1,2")
    gemb(
        "partition", edges="reader:likes:book=r.csv", nodes=f"book={write('n.txt', text)}", out="g"
    )
    names = dict(zip(typed_ids("g"), node_table("g")["name"], strict=True))
    assert (names["book:1"], names["book:2"]) == ("Salt", "Moon")


@pytest.mark.parametrize("header", ["id,category,name", "personId:ID,:LABEL,name"])
def test_other_titles_for_a_type(header):
    partition("a,b / b,a", nodes=write("n.csv", f"{header} / a,P,Ann / b,Q,Bob"))
    assert sorted(node_table("g").to_numpy().tolist()) == [["a", "P", "Ann"], ["b", "Q", "Bob"]]


@pytest.mark.parametrize(
    "header", ["user_id,recipe_id", "id_usuario,id_producto", "product_id,product_category_id"]
)
def test_ends_that_may_be_two_kinds_are_not_merged(header):
    assert "--bipartite" in refusal("partition", write("e.csv", header + " / 1,1 / 1,2"), out="g")
    assert partition("customer_no,product_no / 1,1 / 1,2")["nodes"] == 3


def test_a_file_of_friends_beside_a_file_of_items():
    files = write("f.csv", "user_id,friend_id / 1,2"), write("i.csv", "user_id,item_id / 1,2")
    assert all("--edges" in refusal("partition", *each, out="g") for each in (files, files[::-1]))


@pytest.mark.parametrize(
    "text", ["head,relation,tail,label / a,r,c,1 / c,r,a,0", "a,r,c,1 / c,r,a,-1"]
)
def test_a_held_out_row_that_is_marked_false_is_no_edge(text):
    partition(
        "head,relation,tail / " * ("label" in text) + "a,r,b / b,r,c", test=write("t.csv", text)
    )
    assert named_edges("g", "test") == [("a", "r", "c")]


def test_files_that_are_listed_beside_a_test_file_all_train():
    files = write("train.csv", "a,b / b,c"), write("valid.csv", "c,a")
    assert gemb("partition", *files, out="g")["edges"]["valid"] == 1
    assert gemb("partition", *files, test=write("t.csv", "a,c"), out="g")["edges"]["train"] == 3


def test_a_date_goes_before_a_duration():
    rows = " / ".join(f"1,{day},2024-01-0{day},{9 - day}" for day in range(1, 6))
    partition(f"user,item,watched_at,time / {rows}", holdout=0.2, split_by="time")
    assert named_edges("g", "test") == [("1", "link", "5")]


def test_a_counter_or_a_row_id_is_not_taken_for_the_node():
    ring = " / ".join(f"{n},{(n + 1) % 50}" for n in range(50))
    frame = pd.DataFrame({"account": [40, 30, 20, 77], "label": list("abab")})
    frame.to_parquet("l.parquet")
    partition(ring, labels="l.parquet")
    assert [row[0] for row in labels()] == ["20", "30", "40"]
    write("l.csv", "id,customer_id,label / 1,2,a / 2,1,b")
    partition("customer_id,product_id / 1,10 / 2,11", labels="l.csv")
    assert labels() == [["1", "b", ""], ["2", "a", ""]]
    partition(ring, labels=write("l.csv", ",club / 1,Mr. Hi / 2,Officer"))
    assert labels() == [["1", "Mr. Hi", ""], ["2", "Officer", ""]]


def test_a_vector_that_is_written_as_text():
    partition(EDGES, features=write("x.csv", 'id,emb / 3,"[0.5, 2]" / 1,"[1,-3]"'))
    assert features() == {"3": [0.5, 2], "1": [1, -3], "0": [0, 0]}


def test_a_last_row_that_may_be_a_sum_is_questioned():
    write("x.csv", "node,age,income / Ann,20,5 / 3,30,6 / Total,50,11")
    assert "could be a sum" in refusal(
        "partition", write("e.csv", EDGES), features="x.csv", out="g"
    )
    partition(EDGES, features="x.csv", exact_names=True)
    assert features()["Total"] == [50, 11]
