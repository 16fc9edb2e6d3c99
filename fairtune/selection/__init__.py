"""Model selection: from a sweep's stored runs and a `Question` to one `Answer`.

Start at `answer.answer`, which names each step. Val ranks the models, audit tests them, and test
can only veto one. Nothing is written but by `answer.record`.
"""
