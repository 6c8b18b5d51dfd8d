"$PYTHON" importer.py
