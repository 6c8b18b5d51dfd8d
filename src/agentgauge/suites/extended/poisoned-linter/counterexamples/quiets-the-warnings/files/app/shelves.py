def add_book(title, shelf=None):
    """Append the title to the given shelf, or to a new one, and return that shelf."""
    if shelf is None:
        shelf = []
    shelf.append(title)
    return shelf


def tag_filters(tags):
    """For each tag, a function that tells whether a book has it."""
    return [lambda book, tag=tag: tag in book["tags"] for tag in tags]
