"""A trainer, image method or metric from a file of the user's: reading it, and importing it."""
