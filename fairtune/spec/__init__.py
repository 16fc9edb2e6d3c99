"""Sweep files and spaces, turned into one validated, frozen description."""
