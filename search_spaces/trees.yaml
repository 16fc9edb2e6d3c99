# Each run stops by its loss on val, so the number of rounds needs no search.
leaves: {low: 6, high: 64, log: true}
min_leaf: {low: 3, high: 50, log: true}
l2: {low: 0.3, high: 30.0, log: true}
category_l2: {low: 10.0, high: 300.0, log: true}
column_share: {low: 0.3, high: 0.8}
