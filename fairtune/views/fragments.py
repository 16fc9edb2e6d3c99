"""Results as a piece of HTML, for a notebook's output."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from fairtune.findings import Finding, Severity
from fairtune.views.tables import Table, cell_text

if TYPE_CHECKING:
    from jinja2 import Template

# MathJax would read a user's dollar signs as a formula.
_TEMPLATE = """<div class="tex2jax_ignore mathjax_ignore">
{% for line in lines %}<p>{% if loop.first %}<b>{{ line }}</b>{% else %}{{ line }}{% endif %}</p>
{% endfor %}
{% for text in warnings %}<p style="color: #c0392b">Warning: {{ text }}</p>{% endfor %}
{% for table in tables %}<p><b>{{ table.title }}</b></p>
<table><thead><tr>{% for each in table.headers %}<th>{{ each }}</th>{% endfor %}</tr></thead><tbody>
{% for row in table.rows %}<tr>{% for each in row %}<td>{{ text_of(each) }}</td>{% endfor %}</tr>
{% endfor %}</tbody></table><p>{{ table.note }}</p>
{% endfor %}
{% if png %}<img alt="The front" style="max-width: 100%" src="data:image/png;base64,{{ png }}">
{% endif %}
{% for text in notes %}<p>Note: {{ text }}</p>{% endfor %}
</div>"""


def html_fragment(
    lines: Sequence[str] = (),
    tables: Sequence[Table] = (),
    findings: Sequence[Finding] = (),
    png: str = "",
) -> str:
    """Lines, of which the first is a heading; then warnings, tables, a picture in base64, notes."""
    return _template().render(
        lines=lines,
        tables=tables,
        warnings=[each for each in findings if each.severity != Severity.INFORMS],
        notes=[each for each in findings if each.severity == Severity.INFORMS],
        png=png,
        text_of=cell_text,
    )


@cache
def _template() -> "Template":
    from jinja2 import Environment

    return Environment(autoescape=True).from_string(_TEMPLATE)
