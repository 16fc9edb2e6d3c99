"""Fronts that show as tables and plots."""

import base64
from typing import TYPE_CHECKING

from fairtune.core.text import counted
from fairtune.selection.candidates import Candidate
from fairtune.selection.pareto import Pareto
from fairtune.views.fragments import html_fragment
from fairtune.views.fronts import choice_lines, front_table, why_no_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Front(list[Candidate]):
    """The models on a front, as a list that is short to print."""

    def __init__(self, pareto: Pareto) -> None:
        super().__init__(member for each in pareto.comparisons for member in each.front)
        self._pareto = pareto

    def __reduce__(self) -> tuple[type, tuple[list[Candidate]]]:
        # Its question holds functions, which can't be pickled.
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"<front of {counted(len(self), 'model')} of {self._pareto.sweep}>"

    def _repr_html_(self) -> str:
        return html_fragment(
            tables=[front_table(each, self._pareto) for each in self._pareto.contenders]
        )


class ShownPareto(Pareto):
    """What `Results.pareto` returns."""

    @property
    def front(self) -> list[Candidate]:
        return Front(self)

    def plot(self) -> "Figure":
        """Draw the fronts on val, beside the same models on test, as a Matplotlib figure."""
        from fairtune.views.front_chart import front_chart
        from fairtune.views.plot import drawn

        return drawn(front_chart(self))

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        from fairtune.views.front_chart import front_chart
        from fairtune.views.plot import chart_file

        png = base64.b64encode(chart_file(front_chart(self), "png")).decode()
        tables = [front_table(each, self) for each in self.contenders]
        return html_fragment(self._lines(), tables, self.notices, png)

    def _lines(self) -> list[str]:
        size = counted(len(self.front), "model")
        about = f"Sweep {self.sweep}: a front of {size}, in {self.against} and {self.metric}"
        return [about, *(choice_lines(self) or ([why_no_choice(self)] if self.limits else []))]
