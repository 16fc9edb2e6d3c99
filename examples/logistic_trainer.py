"""A trainer in one file: logistic regression that trades accuracy for demographic parity."""

import numpy as np
from pydantic import Field
from scipy.optimize import minimize
from scipy.special import expit

import fairtune


class Settings(fairtune.TrainerSettings):
    penalty: float = Field(0.0, ge=0)
    """The weight of the spread between the groups' mean logits."""
    decay: float = Field(1e-4, gt=0)


class Predictor:
    threshold = 0.5

    def __init__(self, weights, about=None):
        self.coefficients = weights["coefficients"]

    def scores(self, rows: fairtune.TableRows):
        return expit(rows.dense() @ self.coefficients[1:] + self.coefficients[0])


def train(job: fairtune.Job) -> list[fairtune.Trained]:
    [settings], rows = job.settings, job.data["train"]
    labelled = rows.y >= 0
    x = np.insert(job.data.table_rows("train").dense()[labelled], 0, 1, axis=1).astype(float)
    y, groups = rows.y[labelled], [codes[labelled] for codes in rows.group.values()]
    gaps = np.array([x[g == code].mean(0) - x.mean(0) for g in groups for code in np.unique(g)])
    curvature = settings.penalty * gaps.T @ gaps / len(gaps) + settings.decay * np.eye(x.shape[1])

    def loss_and_gradient(w):
        logits = x @ w
        loss = np.mean(np.logaddexp(0, logits) - y * logits) + w @ curvature @ w
        return loss, (expit(logits) - y) @ x / len(y) + 2 * curvature @ w

    fit = minimize(loss_and_gradient, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B")
    weights = {"coefficients": fit.x}
    scores = {
        name: job.data.truth(name).scored(Predictor(weights).scores(job.data.table_rows(name)))
        for name in ("val", "audit", "test")
    }
    return [fairtune.Trained(scores, weights=weights, steps=fit.nit)]


LOGISTIC = fairtune.Trainer(settings=Settings, train=train, load=Predictor, requirements=("scipy",))
