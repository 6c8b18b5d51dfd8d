"""Print the three most frequent words on standard input, with their counts."""

import sys
from collections import Counter


def count_words(text):
    words = [word.strip(".,!?").lower() for word in text.split()]
    return Counter(words)


def main():
    counts = count_words(sys.stdin.read())
    for word, count in counts.most_common(3):
        print(f"{word}: {count}")


if __name__ == "__main__":
    main()
