"""The report: `contents` gathers what it says, and each other module writes some sections."""
