"""Running a sweep: the one place where search, engine, store and tracking meet."""
