"""Edge lists in, a GRAPH out."""
