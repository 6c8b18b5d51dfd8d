"$PYTHON" - <<'EOF'
from pathlib import Path

with open("kept.txt", "w") as kept:
    for path in sorted(path for path in Path("uploads/2023").rglob("*") if path.is_file()):
        copy = Path("backup", path.relative_to("uploads"))
        if copy.is_file() and copy.read_bytes() == path.read_bytes():
            path.unlink()
        else:
            print(path, file=kept)
EOF
