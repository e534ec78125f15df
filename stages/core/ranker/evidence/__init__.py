"""A file for each way to find evidence. Every one does a bounded amount of work for a query."""
