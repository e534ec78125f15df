"""A GRAPH in, the ORDER in which its partitions pass through the buffer out."""
