"""The popular agent CLIs, each as a command line and a reader of its events."""
