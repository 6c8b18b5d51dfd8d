"""Fresh workspaces, and the confined processes that work in them."""
