"""A decision rule in words, for the terminal, the report and the model card."""

from fairtune.rules.rule import Rule


def rule_text(rule: Rule) -> str:
    """What the rule does, in a few words."""
    if not rule.shifts:
        return "one threshold for everybody"
    attributes = " and ".join(rule.attributes)
    if rule.by_group:
        return f"a threshold for each group of {attributes}, which it needs as an input"
    return f"a threshold that moves with a guess of {attributes} from the other columns"


def legal_caution(rule: Rule) -> str:
    """What someone who ships the rule must know. Empty if it treats everybody alike."""
    if not rule.shifts:
        return ""
    if rule.by_group:
        return (
            "The rule reads the protected attribute, so two people with the same score can get "
            "different predictions because of their group. Some laws forbid that."
        )
    return (
        "The rule never reads the protected attribute, but it leans on a guess of each person's "
        "group. Some laws treat that like using the attribute itself."
    )
