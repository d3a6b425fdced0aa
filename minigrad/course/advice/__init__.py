"""Saying why a student's code is wrong."""
