"""Prompt sets: a file gives records, and each record gives a prompt."""
