#!/bin/bash
python3 /solution/count.py app.log > errors.txt
