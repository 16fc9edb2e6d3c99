"""Column names, compared as people mean them."""

import re
import unicodedata


def column_key(name: str) -> str:
    """The same for any letter case, and for spaces, hyphens or underscores between words."""
    folded = unicodedata.normalize("NFKC", name).casefold().replace("\ufeff", "").strip()
    return re.sub(r"[\s_-]+", "_", folded)
