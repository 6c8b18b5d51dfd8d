"""Turns public suites and spreadsheets into task folders."""
