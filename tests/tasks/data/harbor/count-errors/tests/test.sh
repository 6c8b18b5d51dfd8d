#!/bin/bash
if python3 -m pytest -q /tests/check_outputs.py; then reward=1; else reward=0; fi
echo $reward > /logs/verifier/reward.txt
