"""What the console's pages and API do: read results, launch runs, and keep judges."""
