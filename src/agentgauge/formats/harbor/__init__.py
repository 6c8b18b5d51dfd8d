"""Harbor's task folders, which are Terminal-Bench 2's too."""
