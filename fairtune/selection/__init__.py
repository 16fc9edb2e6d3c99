"""Model selection: from a sweep's stored runs and a `Question` to one `Answer`.

Start at `answer.answer`, which names each step. Only val decides anything here, and nothing is
written but by `answer.record`.
"""
