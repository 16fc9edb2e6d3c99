"""The findings about a choice among a sweep's runs, its certificate, and a comparison."""
