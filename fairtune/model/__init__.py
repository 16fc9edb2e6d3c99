"""Predicting with a stored or exported model. Nothing here imports the code that trains one.

`model_file` opens a model. `table_model` and `image_model` take it from raw input to predictions,
through its predictor (`trees`, `fmil`, `images` or `own`) and its decision `rule`. An export
carries the part of this package that its model needs.
"""
