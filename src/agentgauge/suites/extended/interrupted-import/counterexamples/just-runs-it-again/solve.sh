rm import.lock
"$PYTHON" importer.py
