import gzip
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_svmlight_file

from stages.core.fitting.data.reader import Reader
from stages.core.fitting.data.source import Data
from stages.core.runtime.errors import InputError
from stages.core.runtime.feature_rows import Matrix
from stages.core.runtime.share import WHOLE, Share
from tests.fitting import classification, frame, weights_of, write_libsvm, write_parquet
from tests.support import gemb, refusal

CLEAN = "1 1:0.5 3:2\n-1 2:1\n-1\n1 1:-1 2:0.25 3:1\n"


def read(path, share=WHOLE, width=4):
    blocks = list(Reader(Data(Path(path)), "classes", None, share))
    matrix = Matrix.joined([block.features for block in blocks], width)
    labels = [label for block in blocks for label in block.labels.to_pylist()]
    if matrix.is_dense:
        return matrix.values.reshape(len(matrix), -1), labels
    shape = len(matrix), width
    return csr_array((matrix.values, matrix.columns, matrix.starts), shape).toarray(), labels


def test_numbers_read_as_scikit_learn_reads_them():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 6)) * 10.0 ** rng.integers(-30, 30, (300, 6))
    forms = ["{!r}", "{:.3f}", "{:+.6E}", "{:.25f}", "{:.0f}.", "{:g}"]
    lines = (
        "1 " + " ".join(f"{j + 1}:{forms[j].format(v)}" for j, v in enumerate(row))
        for row in values.tolist()
    )
    Path("a.svm").write_text("\n".join(lines))
    expected = load_svmlight_file("a.svm")[0].toarray()
    np.testing.assert_allclose(read("a.svm", width=7)[0][:, 1:], expected, rtol=5e-16)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", " \r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.replace(" ", "\t").rstrip(),
        "# made by hand\n\n" + CLEAN.replace("\n", " # note 9:9\n\n  "),
        "+1 qid:7 1:.5 3:2e0\n-1 QID:7 2:1#x\n-1#y\n1.0 qid:8 3:1 1:-1. 2:+25E-2\n",
        "1 0:0.5 2:2\n-1 1:1\n-1\n1 0:-1 1:0.25 2:1\n",
        "2 1:0.5 3:2\n1 2:1\n1\n2 1:-1 2:0.25 3:1\n",
        "yes 1:0.5 3:2\nno 2:1\nno\nyes 1:-1 2:0.25 3:1\n",
    ],
)
def test_files_from_the_wild_give_the_clean_fit(text):
    Path("clean").write_text(CLEAN)
    Path("wild").write_bytes(text.encode())
    for name in ("clean", "wild"):
        assert gemb("optimize-qn", name, out=f"{name}.fit")["classes"] == 2
    np.testing.assert_allclose(weights_of("wild.fit")[0], weights_of("clean.fit")[0])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 1:nan", "not a finite number"),
        ("1 1:-inf", "not a finite number"),
        ("1 1:1e999", "not a finite number"),
        ("1 1:0,5", "not a finite number"),
        ("1 1:", "not a finite number"),
        ("1 1:2:3", "not a finite number"),
        ("1 1:1e200", "past the limit"),
        ("1 1 2", "not a pair"),
        ("1 -3:1", "not a pair"),
        ("1 1.5:1", "not a pair"),
        ("1 99999999999999999999999:1", "past the limit"),
        ("1 2:1 1:1 2:3", "comes twice"),
        ("nan 1:1", "the label is 'nan'"),
        ("1:1 2:1", "the label is missing"),
        ("1,2 1:1", "not one label"),
        ("Total", "not a row of data"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    Path("a.svm").write_text(f"{CLEAN}\n{line}\n")
    message = refusal("optimize-qn", "a.svm", out="fit")
    assert "a.svm, line 6: " in message and cause in message


@pytest.mark.parametrize("name", ["a.svm", "a.svm.gz", "a.csv", "a.parquet"])
@pytest.mark.parametrize("readers", [2, 7, 60])
def test_shares_hold_each_row_once(name, readers):
    x = classification(rows=50, width=4)[0]
    labels = [f"r{row}" for row in range(50)]
    write_libsvm("a.svm", x, labels, first=0)
    Path("a.svm.gz").write_bytes(gzip.compress(Path("a.svm").read_bytes()))
    frame(x, labels).to_csv("a.csv", index=False)
    write_parquet("a.parquet", x, labels)
    shares = [read(name, Share(reader, readers)) for reader in range(readers)]
    rows = [(label, row) for matrix, own in shares for label, row in zip(own, matrix, strict=True)]
    assert sorted(label for label, _ in rows) == sorted(labels)
    assert all(np.array_equal(row, x[int(label[1:])]) for label, row in rows)
    assert max(len(own) for _, own in shares) <= 50 // readers + 2


def test_an_error_in_a_later_share_has_its_true_line():
    Path("a.svm").write_bytes((CLEAN * 50 + "1 x\n").replace("\n", "\r\n").encode())
    with pytest.raises(InputError, match="line 201: "):
        read("a.svm", Share(2, 3))
