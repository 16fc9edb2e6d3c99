"""Deciding what is trained next, in which packs, and what each result means. It knows no Ray."""
