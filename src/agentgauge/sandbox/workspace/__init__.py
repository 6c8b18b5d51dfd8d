"""A trial's folder: filled from fixtures, compared with them, rebuilt and removed."""
