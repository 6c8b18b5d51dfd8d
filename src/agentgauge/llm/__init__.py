"""One chat client for agents and judges, and what its tokens cost."""
