"""What a column's header says that its values are: people, sites, ids, or things."""

import re

_WHO = (
    "person|patient|customer|client|user|member|subject|participant|respondent|applicant|borrower|"
    "employee|student|household|hh|family|account"
)
_SITE = (
    "school|sch|college|university|campus|classroom|teacher|hospital|hosp|clinic|ward|practice|"
    "doctor|physician|surgeon|provider|facility|site|centre|center|lab|branch|office|store|shop|"
    "outlet|dealer|plant|factory|warehouse|firm|company|employer|organi[sz]ation|institution|"
    "agency|bank|lender|team|manager|officer|agent|recruiter|interviewer|rater|court|judge|prison|"
    "precinct|station|village|cluster|psu"
)
_HOW_MUCH = "n|no|num|number|count|years|months|days|hours|time|age|distance|dist|visits|income"
_ID = "id|uuid|guid|key|ref|number|num|nbr|nr|no"
_THING = (
    "zip|zipcode|plz|post|postcode|postal|tract|county|city|fips|puma|district|area|region|state|"
    "country|type|category|class|status|source|occupation|occp?|job|industry|naics|diagnosis|diag|"
    "dx|icd|drg|product|item|model|price|amount|amt|income|salary|wage|cost|balance|payment|fee|"
    "premium|instal?lment|days?|weeks?|months?|years?|hours?|time|period|date|dob|born|birth|age"
)


def names_a_person(header: str) -> bool:
    """Whether it is like `patient_nbr` or `Customer`, or is `id` itself."""
    pattern = rf"({_WHO}) ?({_ID})?|e ?mail|ssn|mrn|serialno|id|uuid|guid"
    return bool(re.fullmatch(pattern, _words(header)))


def names_a_site(header: str) -> bool:
    """Whether it is like `school`, `hospital_id` or `home_branch`: what serves many people."""
    pattern = rf"(?!({_HOW_MUCH}) )(\w+ )?({_SITE}) ?({_ID}|code|cd|name)?|class ?id"
    return bool(re.fullmatch(pattern, _words(header)))


def names_an_id(header: str) -> bool:
    """Whether it is like `home_id`, `caseNo` or `id_student`."""
    return bool(re.search(rf"\b({_ID})$|^id\b", _words(header)))


def names_a_thing(header: str) -> bool:
    """Whether it names a place, a kind, an amount or a time, which strangers share."""
    return bool(re.search(rf"\b({_THING})(code|id|\d+)?\b", _words(header)))


def _words(header: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", header)
    return re.sub(r"[\W_]+", " ", spaced).strip().lower()
