"""Reading results: trials, fronts and the choice. Only val decides anything here."""
