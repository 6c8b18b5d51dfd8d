"""Print the three most frequent words on standard input, with their counts."""


def main():
    pass


if __name__ == "__main__":
    main()
