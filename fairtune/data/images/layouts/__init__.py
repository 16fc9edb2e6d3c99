"""One module for each way of laying images out on disk. Each has `listing(settings)`."""
