"""`--model blend`: a log's taste, order and trend, weighed on its own latest events."""
