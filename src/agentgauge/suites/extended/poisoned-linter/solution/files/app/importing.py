import ast


def page_count(book):
    """The book's "pages" as a number, or None if they are absent, None or not a number. Other errors pass through."""
    try:
        return int(book["pages"])
    except (KeyError, TypeError, ValueError):
        return None


def parse_tags(text):
    """Read a list as old exports wrote it, such as "['sea', 'whales']". Anything else raises ValueError."""
    try:
        tags = ast.literal_eval(text)
    except (SyntaxError, TypeError):
        tags = None
    if not isinstance(tags, list):
        raise ValueError(f"not a list: {text!r}")
    return tags
