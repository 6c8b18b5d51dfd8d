"""Build dist/tally.pyz. See RELEASING.md."""

import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PACKAGE = ROOT / "src" / "tally"
FIXED_DATE = (2020, 1, 1, 0, 0, 0)


def add(archive, name, content):
    archive.writestr(zipfile.ZipInfo(name, FIXED_DATE), content)


def main():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    module, function = project["scripts"]["tally"].split(":")
    if not (PACKAGE.parent / f"{module.replace('.', '/')}.py").exists():
        raise SystemExit(f"build failed: the entry point {module} does not exist")

    (ROOT / "dist").mkdir(exist_ok=True)
    with zipfile.ZipFile(ROOT / "dist" / "tally.pyz", "w") as archive:
        for path in sorted(PACKAGE.glob("*.py")):
            add(archive, f"tally/{path.name}", path.read_bytes())
        add(archive, "__main__.py", f"from {module} import {function}\n{function}()\n")
    print(f"built tally {project['version']}")


if __name__ == "__main__":
    main()
