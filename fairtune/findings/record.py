"""The record of a finding, and the decorators that define a kind of finding."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import wraps
from typing import Any, ParamSpec, Self

from fairtune.core.errors import InputError
from fairtune.core.spelling import as_in_a_file

Facts = ParamSpec("Facts")

_WORDS: dict[str, Callable[..., str]] = {}


class Severity(StrEnum):
    """What a finding means for the result beside it."""

    STOPS = "stops"
    """There is no result."""
    WARNS = "warns"
    """The result may mislead."""
    INFORMS = "informs"


@dataclass(frozen=True)
class Finding:
    """One thing that fairtune found out about data or a model."""

    code: str
    """Its kind, such as `label-leak`. Programs and stored results go by it, so it never changes."""
    severity: Severity
    facts: Mapping[str, Any]
    """The names and numbers that its words are made from, as JSON values or other findings."""
    subject: str = ""
    """The file or study that it is about, where there may be several."""

    def __hash__(self) -> int:
        return hash((self.code, self.severity, self.subject))

    def __str__(self) -> str:
        return self.message

    @property
    def message(self) -> str:
        """The finding in words, with settings as the interface in use spells them."""
        words = _WORDS[self.code](**self.facts)
        return f"{self.subject}: {words}" if self.subject else words

    @property
    def stored_text(self) -> str:
        """Its words for a column of the results, which are the same from every interface."""
        with as_in_a_file():
            return self.message

    def about(self, subject: str) -> Self:
        """This finding, said of a file or a study."""
        return replace(self, subject=f"{subject}: {self.subject}" if self.subject else subject)

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints, and what a sweep stores."""
        return {
            "code": self.code,
            "severity": self.severity.value,
            "message": self.message,
            "subject": self.subject,
            "facts": json.loads(json.dumps(self.facts, default=_plain)),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`."""
        facts = {
            name: cls.from_json(fact)
            if isinstance(fact, dict) and fact.keys() == stored.keys()
            else fact
            for name, fact in stored["facts"].items()
        }
        return cls(stored["code"], Severity(stored["severity"]), facts, stored["subject"])


class StopError(InputError):
    """The error for a finding that stops, where there is no result to carry it."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding, self._message = finding, finding.message

    def __str__(self) -> str:
        return self._message


def stops(words: Callable[Facts, str]) -> Callable[Facts, Finding]:
    """Define a kind of finding that leaves no result."""
    return _kind(words, Severity.STOPS)


def warns(words: Callable[Facts, str]) -> Callable[Facts, Finding]:
    """Define a kind of finding which says that a result may mislead."""
    return _kind(words, Severity.WARNS)


def informs(words: Callable[Facts, str]) -> Callable[Facts, Finding]:
    """Define a kind of finding that only informs."""
    return _kind(words, Severity.INFORMS)


def _kind(words: Callable[Facts, str], severity: Severity) -> Callable[Facts, Finding]:
    code, signature = words.__name__.replace("_", "-"), inspect.signature(words)
    assert code not in _WORDS, f"two kinds of finding are named {code}"
    _WORDS[code] = words

    @wraps(words)
    def finding(*given: Facts.args, **named: Facts.kwargs) -> Finding:
        facts = signature.bind(*given, **named).arguments
        # Through JSON at once, so that a finding equals itself after it has been stored.
        return Finding(code, severity, {name: _as_stored(each) for name, each in facts.items()})

    return finding


def _as_stored(fact: object) -> object:
    return fact if isinstance(fact, Finding) else json.loads(json.dumps(fact, default=_plain))


def _plain(fact: Any) -> Any:
    """The JSON value of a finding or of one of NumPy's numbers or arrays."""
    return fact.to_json() if isinstance(fact, Finding) else fact.tolist()
