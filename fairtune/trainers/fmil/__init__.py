"""Fair multiple-instance learning (Dai et al., "Fair Weak-Supervised Learning")."""
