"$PYTHON" tools/lint.py
