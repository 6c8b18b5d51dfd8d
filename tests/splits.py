"""The ways in which a network may split bytes."""

from itertools import pairwise

from hypothesis import strategies as st


def splits(content):
    places = range(len(content) + 1)
    cuts = st.just(places) | st.lists(st.sampled_from(places), max_size=30).map(sorted)
    return cuts.map(lambda at: [content[start:end] for start, end in pairwise([0, *at, len(content)])])
