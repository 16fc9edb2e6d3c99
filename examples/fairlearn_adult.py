"""Fairlearn's reductions method as a trainer: fairtune sweep examples/fairlearn-adult.yaml"""

from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.tree import DecisionTreeClassifier

import fairtune


def train(run: fairtune.Run) -> dict[str, fairtune.Predictions]:
    tree = DecisionTreeClassifier(max_depth=run.params["max_depth"], random_state=run.seed)
    parity = DemographicParity(difference_bound=run.params["bound"])
    model = ExponentiatedGradient(tree, parity, max_iter=run.params["max_iter"])
    people = run.data["train"]
    model.fit(people.x, people.y, sensitive_features=people.group)

    def predictions(name: str) -> fairtune.Predictions:
        split = run.data[name]
        return fairtune.Predictions(
            label=split.y,
            # The model is a lottery over trees, so predicting takes a seed too.
            predicted=model.predict(split.x, random_state=run.seed),
            group=split.group,
            extra={"trees": (model.weights_ > 0).sum()},
        )

    return {name: predictions(name) for name in ("val", "audit", "test")}
