"""Why trials failed: causes found by statistics, by a judge, and by forking a recording."""
