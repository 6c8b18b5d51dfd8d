"""`import git`: tasks from the commits of a repository, each tried before it is kept."""
