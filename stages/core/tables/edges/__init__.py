"""Files of edges: a table, or one of the named formats, as one stream of blocks."""
