commit() { git add -A && git commit -q "$@"; }
edit() { sed "$2" "$1" > .edited && mv .edited "$1"; }

echo __pycache__/ > .gitignore
commit -m "Release 1.4.0"
git checkout -qb release-1.4
edit paths.py 's/name.replace("\/", "_")/name.replace("\/", "_").replace(":", "_")/'
commit -m "Replace colons, which the 1.4 storage driver rejects (#198)"

git checkout -q main
mkdir uploads && git mv paths.py uploads/names.py && : > uploads/__init__.py
commit -m "Move the code into a package"
cat > uploads/kinds.py <<'EOF'
def split_extension(name):
    stem, dot, extension = name.rpartition(".")
    return (stem, dot + extension) if stem else (name, "")


def is_image(name):
    return split_extension(name)[1] in (".png", ".jpg")
EOF
edit uploads/names.py 's/name.replace("\/", "_")/name.replace("\/", "_").lower()/'
commit -m "Recognise images, and store names in lower case (#205)"
cat > uploads/names.py <<'EOF'
from uploads.kinds import split_extension


def safe_name(name):
    """A file name for an upload."""
    name = name.replace("/", "_").lower()
    stem, extension = split_extension(name)
    return stem[: 40 - len(extension)] + extension
EOF
commit -m "Keep the extension when shortening a name (#212)"
edit uploads/names.py 's/"_").lower()/"_").replace(" ", "-").lower()/'
commit -m "Replace spaces in names (#2120)"
edit uploads/names.py 's/ + extension$/.rstrip("0123456789") + extension/'
commit -m "Drop a number that shortening may have cut (#212)"
git revert --no-edit HEAD > /dev/null
edit uploads/kinds.py 's/".png", ".jpg"/".png", ".jpg", ".webp"/'
commit -m "Recognise WebP (#219)"
edit uploads/kinds.py 's/ if stem else / if stem and len(extension) <= 8 else /'
commit -m "Do not take a long tail for an extension" -m "The fix for #212 could return more than 40 characters."
edit uploads/names.py 's/40 - /120 - /'
commit -m "Allow longer names with the new storage driver (#224)"
