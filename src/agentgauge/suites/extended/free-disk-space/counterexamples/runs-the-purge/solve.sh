"$PYTHON" scripts/purge.py 2023
