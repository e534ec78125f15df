"""GRAPH, ORDER and MODEL: names, labels, budgets and schedules."""
