"""What every other package stands on: counts, scores, errors, settings and files."""
