"""The small processes that start, confine and end every process of a trial.

A run has one warden, which forks a launcher for each role of each trial that has a live process. They run
under `python -I -S`, so these modules use the standard library alone and import each other relatively.
"""
