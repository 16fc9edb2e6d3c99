"""A class with scikit-learn's `fit` and `predict_proba` as a trainer."""
