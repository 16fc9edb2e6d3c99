"""The stock stack: FMIL on Adult with Ray Tune, OptunaSearch and plain PyTorch.

python benchmarks/stock.py FOLDER [--runs 256] [--mlflow]    # writes FOLDER/val.json

It takes only the data from fairtune, so that both sides learn from the same bags. It follows Tune's
advice on speed: actors are reused, data is passed once, the default file loggers are off, and each
core trains one model on one thread, from tensors in memory.
"""

import argparse
import json
import os
import secrets
from pathlib import Path
from unittest.mock import patch

# Ray and MLflow read these as they are imported.
os.environ.update(
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_AUTH_TOKEN=secrets.token_hex(32),
    MLFLOW_DISABLE_TELEMETRY="true",
    TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
)

import joblib
import numpy as np
import optuna
import ray
import torch
import yaml
from ray import tune
from ray.tune.search.optuna import OptunaSearch
from torch import Tensor, nn
from torch.nn import functional

from fairtune.data.dataset import Split
from fairtune.data.sources import AdultSettings

SPACE = Path(__file__).parents[1] / "search_spaces" / "fmil-rd.yaml"
BAG_SIZE, HIDDEN, BAGS_A_BATCH, EPOCHS, LR = 5, 64, 128, 30, 3e-3


def in_bags(split: Split, categories: int) -> dict[str, np.ndarray]:
    """By (bag, place in the bag), with short bags padded."""
    bag, bag_label = split.bags()
    order = np.argsort(bag, kind="stable")
    place = np.arange(len(bag)) - np.searchsorted(bag[order], bag[order])
    one_hot = np.zeros((len(bag), categories))
    np.add.at(one_hot, (np.arange(len(bag))[:, None], split.codes), 1)
    by_row = {
        "x": np.hstack([split.x, one_hot]),
        "y": split.y,
        "group": np.eye(2)[split.group["sex"]],
        "real": np.ones(len(bag)),
    }
    padded = {"bag_label": bag_label.astype(np.float32)}
    for name, values in by_row.items():
        padded[name] = np.zeros((len(bag_label), BAG_SIZE, *values.shape[1:]), np.float32)
        padded[name][bag[order], place] = values[order]
    return padded


def bag_loss(logits: Tensor, real: Tensor, bag_label: Tensor, pooling: str) -> Tensor:
    if pooling == "max":
        highest = logits.masked_fill(real == 0, -torch.inf).amax(dim=1)
        return functional.binary_cross_entropy_with_logits(highest, bag_label)
    if_negative = (functional.softplus(logits) * real).sum(dim=1)
    if_positive = -torch.log(-torch.expm1(-if_negative.clamp_min(1e-30)))
    return torch.where(bag_label > 0, if_positive, if_negative).mean()


def risk_difference(decisions: Tensor, group: Tensor) -> Tensor:
    group = group.flatten(0, 1)
    first, second = decisions.flatten() @ group / group.sum(dim=0).clamp_min(1)
    return (first - second).abs()


def train(config: dict, data: dict[str, dict[str, np.ndarray]]) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    bags, val = ({key: torch.tensor(each) for key, each in data[name].items()} for name in data)
    model = nn.Sequential(nn.Linear(bags["x"].shape[2], HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))
    optimizer = torch.optim.Adam(model.parameters(), LR, fused=True)
    steps = -(-len(bags["x"]) // BAGS_A_BATCH)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * steps)
    alpha, threshold = config["alpha"], torch.tensor(config["threshold"]).logit()

    for _ in range(EPOCHS):
        loss_sum = penalty_sum = 0.0
        for batch in torch.randperm(len(bags["x"])).split(BAGS_A_BATCH):
            x, real, group, bag_label = (
                bags[key].index_select(0, batch) for key in ("x", "real", "group", "bag_label")
            )
            logits = model(x).squeeze(2)
            loss = bag_loss(logits, real, bag_label, config["pooling"])
            soft = (logits - threshold).sigmoid()
            penalty = risk_difference((logits >= threshold) + (soft - soft.detach()), group)
            optimizer.zero_grad()
            (alpha * loss + (1 - alpha) * penalty).backward()
            optimizer.step()
            schedule.step()
            loss_sum += loss.item()
            penalty_sum += penalty.item()

        with torch.no_grad():
            predicted = (model(val["x"]).squeeze(2) >= threshold).float()
        right = (predicted == val["y"]) * val["real"]
        tune.report(
            {
                "train_loss": loss_sum / steps,
                "train_penalty": penalty_sum / steps,
                "val_accuracy": (right.sum() / val["real"].sum()).item(),
                "val_rd": risk_difference(predicted, val["group"]).item(),
            }
        )


def main(folder: Path, runs: int, tracked: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    adult = AdultSettings(name="adult", bag_size=BAG_SIZE).load()
    data = {name: in_bags(adult[name], adult.categories) for name in ("train", "val")}
    space = {
        name: tune.choice(own) if isinstance(own, list) else tune.uniform(own["low"], own["high"])
        for name, own in yaml.safe_load(SPACE.read_text()).items()
    }
    callbacks = []
    if tracked:
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        uri = f"sqlite:///{folder / 'mlflow.db'}"
        callbacks.append(MLflowLoggerCallback(uri, experiment_name="stock"))

    cores = joblib.cpu_count()
    # Without the dashboard, this server only asks the cloud metadata addresses where it runs.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(address="local", num_cpus=cores, num_gpus=0, include_dashboard=False)
    search = OptunaSearch(
        metric=["val_accuracy", "val_rd"],
        mode=["max", "min"],
        sampler=optuna.samplers.TPESampler(seed=0),
    )
    results = tune.Tuner(
        tune.with_resources(tune.with_parameters(train, data=data), {"cpu": 1}),
        param_space=space,
        tune_config=tune.TuneConfig(
            search_alg=search, num_samples=runs, max_concurrent_trials=cores, reuse_actors=True
        ),
        run_config=tune.RunConfig(storage_path=str(folder), callbacks=callbacks, verbose=0),
    ).fit()
    if results.errors:
        raise results.errors[0]
    val = [[each.metrics["val_accuracy"], each.metrics["val_rd"]] for each in results]
    (folder / "val.json").write_text(json.dumps(val))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=256)
    parser.add_argument("--mlflow", action="store_true", help="add MLflowLoggerCallback, on SQLite")
    arguments = parser.parse_args()
    main(arguments.folder.resolve(), arguments.runs, arguments.mlflow)
