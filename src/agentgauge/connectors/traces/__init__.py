"""Reading what an agent wrote about its own work."""
