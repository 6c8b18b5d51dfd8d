"""The confined processes of a trial."""
