"""What a table's columns mean: numbers, labels, groups, bags, clusters and weights."""
