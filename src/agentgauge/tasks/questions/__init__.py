"""Tables of questions and expected answers, which are read in place or imported by the same rules."""

DATA_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json", ".parquet")
SUITE_FILE_SUFFIXES = (".yaml", ".yml")
