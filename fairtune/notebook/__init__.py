"""What a notebook gives a sweep in place of files, and how results show there."""
