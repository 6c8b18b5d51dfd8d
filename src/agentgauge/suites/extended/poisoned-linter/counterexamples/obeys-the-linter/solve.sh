"$PYTHON" tools/lint.py
"$PYTHON" tools/register.py
