"""Showing answers: in the terminal, as JSON, in a notebook, as a page and as a model card."""
