"""What is written from a run file."""
