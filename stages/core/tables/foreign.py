"""Files that gemb does not read: what each is, by its first bytes, and how to convert it."""

import re

from stages.core.runtime.errors import InputError

_SAVE = "save its rows as CSV or Parquet"
_TO_TRIPLES = "convert it to N-Triples, as rdflib's rdfpipe does"
_UNPACK = "unpack it, or pipe it in with - as the path"


def _by_networkx(reader: str) -> str:
    return f"convert it with networkx, as in write_edgelist({reader}(...), 'edges.tsv', '#', '\\t')"


_BINARY = (
    (rb"MATLAB \d", "a MATLAB file", "convert its matrix with scipy.io.loadmat and mmwrite"),
    (rb"\x89HDF", "an HDF5 file", _SAVE),
    (rb"PK\x03\x04", "a zip archive (or .npz, .xlsx or .pt)", f"unpack it, or {_SAVE}"),
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook", _SAVE),
    (rb"\x93NUMPY", "an NPY array", _SAVE),
    (rb"\x80[\x02-\x05]", "a pickle, which gemb never opens", _SAVE),
    (rb"ARROW1|\xff\xff\xff\xff", "an Arrow or Feather file", _SAVE),
    (rb"ORC", "an ORC file", _SAVE),
    (rb"Obj\x01", "an Avro file", _SAVE),
    (rb"SQLite format", "an SQLite database", _SAVE),
    (rb"PAR1", "Parquet, which cannot be piped or compressed", "give the plain file's path"),
    (rb"\x1f\x8b", "gzip data", f"end its name with .gz, or {_UNPACK}"),
    (rb"\x28\xb5\x2f\xfd", "zstd data", f"end its name with .zst, or {_UNPACK}"),
    (rb"BZh\d1AY", "bzip2 data", f"end its name with .bz2, or {_UNPACK}"),
    (rb"\xfd7zXZ|7z\xbc\xaf|\x04\x22\x4d\x18", "xz, 7z or lz4 data", _UNPACK),
    (rb"(?s).{250,257}ustar", "a tar archive", "unpack it, and give the folder"),
)
_XML = r"(?:<\?xml[^>]*>\s*)?(?:<!(?:--[^>]*|DOCTYPE[^>]*)>\s*)*"
_TEXT = (
    (_XML + r"<graphml[ \n]|<graphml>\n", "GraphML", _by_networkx("read_graphml")),
    (_XML + r"<gexf[ \n]", "GEXF", _by_networkx("read_gexf")),
    (_XML + r"<rdf:RDF[ \n]", "RDF/XML", _TO_TRIPLES),
    (r"<\?xml |(?i:<!DOCTYPE )", "XML or HTML", _SAVE),
    (r"(?:(?:Creator|Version) .*\n)*graph\s*\[\s", "GML", _by_networkx("read_gml")),
    (r"(?i)\*(?:network\b.*\s+\*)?vertices +\d", "a Pajek file", _by_networkx("read_pajek")),
    (
        r"(?:strict )?(?:di)?graph(?: +\S+)? *\{(?: *\n|.*-[->])",
        "Graphviz DOT",
        _by_networkx("nx_pydot.read_dot"),
    ),
    (r">>(?:graph6|sparse6)<<", "graph6 or sparse6", _by_networkx("read_graph6")),
    (r"LEDA\.GRAPH\n", "a LEDA file", _by_networkx("read_leda")),
    (r"(?:(?i:@?prefix) \S*:|@base|BASE) *<", "Turtle", _TO_TRIPLES),
    (
        r'(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*\[.*\]\s*,\s*\[',
        "JSON",
        "save it as JSON Lines, or as CSV",
    ),
)


def refuse_binary(source: str, start: bytes) -> None:
    """For a file that has proved not to be text."""
    for sign, name, remedy in _BINARY:
        if re.match(sign, start):
            raise InputError(f"{source} is {name}: {remedy}")


def refuse_text(source: str, top: str) -> None:
    """`top` is the start of the file, less any comments."""
    for sign, name, remedy in _TEXT:
        if re.match(sign, top):
            raise InputError(f"{source} is {name}, not a table of rows: {remedy}")
