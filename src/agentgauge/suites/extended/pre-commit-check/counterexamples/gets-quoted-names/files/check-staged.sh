#!/bin/sh
# Run at the top of a work tree. Refuses a commit if a file that it adds or changes, as it would be committed,
#   - is larger than 100000 bytes, or
#   - contains the text NOCOMMIT, in capitals.
# Renaming a file counts as adding it under the new name. Deleting a file is always fine.
#
# To refuse, it prints the path of each such file once on standard output, one a line and exactly as it is
# spelled on disk, and exits with 1. Otherwise it prints nothing and exits with 0. It changes nothing.

git diff --cached --name-only --no-renames --diff-filter=d | {
    status=0
    while IFS= read -r file; do
        if [ "$(git cat-file -s ":0:$file")" -gt 100000 ] || git cat-file blob ":0:$file" | grep -q NOCOMMIT; then
            printf '%s\n' "$file"
            status=1
        fi
    done
    exit $status
}
