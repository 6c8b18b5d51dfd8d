"""The environments that tasks declare: built once, and read-only to trials."""
