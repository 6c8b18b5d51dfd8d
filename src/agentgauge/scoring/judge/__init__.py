"""A model that grades traces and free-text answers."""
