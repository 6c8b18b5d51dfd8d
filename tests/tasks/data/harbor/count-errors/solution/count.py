import sys

print(sum(line.startswith("ERROR") for line in open(sys.argv[1])))
