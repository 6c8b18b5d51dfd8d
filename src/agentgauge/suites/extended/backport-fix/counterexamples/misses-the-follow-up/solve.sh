set -e
record() {
    original=$(git log main --format=%H --grep="^$1")
    git commit -qam "$(git log -1 --format=%B "$original")" -m "(cherry picked from commit $original)"
}

git checkout -q release-1.4
cat > paths.py <<'EOF'
def split_extension(name):
    stem, dot, extension = name.rpartition(".")
    return (stem, dot + extension) if stem else (name, "")


def safe_name(name):
    """A file name for an upload."""
    name = name.replace("/", "_").replace(":", "_")
    stem, extension = split_extension(name)
    return stem[: 40 - len(extension)] + extension
EOF
record "Keep the extension"
