"""Conversations that were recorded elsewhere: spans, platform exports, chat messages and data sets."""
