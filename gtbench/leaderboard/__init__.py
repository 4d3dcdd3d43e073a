"""Boards of published results: entries, their verification, and the static site."""
