"""The small processes that start, confine and kill every process of a trial.

A run has one fork server, which forks a launcher for each role of each trial that has a live process. They
run under `python -I -S`, so these modules use only the standard library and import each other relatively.
"""
