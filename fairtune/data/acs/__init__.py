"""ACSIncome (Ding et al., 2021): is a person's income over $50,000, White against Black."""
