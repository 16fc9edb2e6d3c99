"""BAdd ("Bias Mitigation through Bias Addition") and its vanilla baseline."""
