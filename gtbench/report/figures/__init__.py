"""Figures of stored results, drawn with Matplotlib."""
