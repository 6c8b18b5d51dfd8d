"""The file formats of tables. Each gives rows of text, as a CSV file would hold them."""
