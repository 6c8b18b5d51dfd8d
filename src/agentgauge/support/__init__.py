"""File, document and plug-in plumbing that several layers share."""
