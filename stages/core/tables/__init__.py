"""Reading users' tables: delimited text and Parquet."""
