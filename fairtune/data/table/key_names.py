"""What a header says about whether its column names who a row is about."""

import re

_WHO = (
    "person|patient|customer|client|user|member|subject|participant|respondent|applicant|borrower|"
    "employee|student|household|hh|family|account"
)
_ID = "id|uuid|guid|key|ref|number|num|nbr|nr|no"
_THING = (
    "zip|zipcode|plz|post|postcode|postal|tract|county|city|fips|puma|district|area|region|state|"
    "country|type|category|class|status|source|occupation|job|industry|diagnosis|product|item|"
    "model|price|amount|income|salary|cost|days?|weeks?|months?|hours?|time|period"
)


def names_a_person(header: str) -> bool:
    """Whether it is like `patient_nbr` or `Customer`, or is `id` itself."""
    pattern = rf"({_WHO}) ?({_ID})?|e ?mail|ssn|mrn|serialno|id|uuid|guid"
    return bool(re.fullmatch(pattern, _words(header)))


def names_an_id(header: str) -> bool:
    """Whether it is like `home_id`, `caseNo` or `id_student`."""
    return bool(re.search(rf"\b({_ID})$|^id\b", _words(header)))


def names_a_thing(header: str) -> bool:
    """Whether it names a place, a kind, an amount or a time, which strangers share."""
    return bool(re.search(rf"\b({_THING})(code|id)?\b", _words(header)))


def _words(header: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", header)
    return re.sub(r"[\W_]+", " ", spaced).strip().lower()
