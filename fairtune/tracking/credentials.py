"""Describing MLflow's failures without the credentials that they may quote."""

import os
import re
from urllib.parse import quote, unquote

from fairtune.core.errors import FairtuneError

_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN", "DATABRICKS_TOKEN", "PGPASSWORD")
_SHORTEST_FRAGMENT = 4


def describe_failure(error: Exception, uri: str | None) -> str:
    """An error as one line for a user."""
    problem = str(error)
    if isinstance(error, FairtuneError):
        return problem
    spellings = {
        spelling
        for secret in _secrets(uri or "")
        for spelling in (secret, unquote(secret), quote(unquote(secret), safe=""))
    }
    for spelling in sorted(filter(None, spellings), key=len, reverse=True):
        problem = re.sub(re.escape(spelling), "***", problem, flags=re.IGNORECASE)
    return f"{type(error).__name__}: {' '.join(problem.split())}"[:300]


def bare_address(uri: str) -> str:
    """A URI without its login and its query, either of which may hold a secret."""
    return re.sub(r"://.*@", "://", uri).partition("?")[0].rstrip("/")


def _secrets(uri: str) -> list[str]:
    """The password, a token in the user's place, the query, and what the environment holds."""
    login = re.search(r"://(.*)@", uri)
    user, _, password = login[1].partition(":") if login else ("", "", "")
    query = uri.partition("?")[2]
    # A parser splits a password at a character that wasn't escaped, and quotes a part as the host.
    fragments = [*re.split(r"[@/:?#]", password), *re.findall(r"=([^&;]*)", query)]
    return [
        password or user,
        query,
        *(fragment for fragment in fragments if len(fragment) >= _SHORTEST_FRAGMENT),
        *(os.environ.get(name, "") for name in _VARIABLES),
    ]
