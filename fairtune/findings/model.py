"""The findings about an exported model and its input."""

from fairtune.findings.record import informs


@informs
def reasons_assume_even_categories() -> str:
    return (
        "this model's file doesn't say how common each category was, so its reasons compare a row "
        "with an even mix of them; train it again to compare with train's"
    )


@informs
def reasons_omit_the_rule() -> str:
    return "reasons explain the score, and not how the decision rule moves the threshold"
