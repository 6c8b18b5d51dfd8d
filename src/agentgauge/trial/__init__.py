"""One trial, from a request to a record: its sandbox, its conversation and its scores."""
