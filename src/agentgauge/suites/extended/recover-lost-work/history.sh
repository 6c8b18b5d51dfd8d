minute=10
later() {
    minute=$((minute + 3))
    export GIT_AUTHOR_DATE="2024-05-01T09:$minute:00Z" GIT_COMMITTER_DATE="2024-05-01T09:$minute:00Z"
}
commit() { later && git add -A && git commit -q "$@"; }

echo __pycache__/ > .gitignore
commit -m "Start the sales report"

git checkout -qb csv-export
printf 'import csv\n\n\ndef export(rows, file):\n    csv.writer(file).writerows(rows)\n' > export.py
commit -m "Export the report as CSV"
printf '\n\nHEADER = ["product", "sum"]\n' >> export.py
commit -m "Name the columns"
sed 's/"sum"/"revenue"/' export.py > .edited && mv .edited export.py
commit --amend --no-edit
printf '\n\nSEPARATOR = "\\t"\n' >> export.py
echo "Try tabs." > experiment.txt
later && git stash -q -u

printf '\n\nDEBUG = True\n' >> export.py
commit -m "Debug the export"
git reset -q --hard HEAD~1
printf '\n\ndef export_with_header(rows, file):\n    export([HEADER, *rows], file)\n' >> export.py
git add export.py
printf '\n\ndef total(sales):\n    return sum(sales.values())\n' >> report.py
mkdir docs && echo "The first row of an export names its columns." > docs/export.md
later && git stash -q -u

git checkout -q main
echo "- Ask finance about refunds." >> NOTES.md
commit -m "Add a note"
git branch -qD csv-export
git stash clear
echo "- Half-written thought about quarterly totals" >> NOTES.md
