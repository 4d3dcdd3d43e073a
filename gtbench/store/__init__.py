"""Immutable records of finished work, and the keys they are filed under."""
