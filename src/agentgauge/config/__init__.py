"""The three config files, turned into the settings of a project."""
