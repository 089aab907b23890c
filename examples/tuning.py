"""Tune a classifier with Optuna, and prune the trials whose cross-validated loss falls behind."""

import argparse

import optuna
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import gpuboost
from gpuboost.optuna import PruningCallback


def cross_validate(trial: optuna.Trial, data: gpuboost.Dataset, rounds: int) -> float:
    params = {
        "objective": "binary:logistic",
        "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.5, log=True),
        "max_depth": trial.suggest_int("max_depth", 2, 10),
        "min_child_weight": trial.suggest_float("min_child_weight", 0.1, 30, log=True),
        "subsample": trial.suggest_float("subsample", 0.5, 1),
        "colsample_bytree": trial.suggest_float("colsample_bytree", 0.5, 1),
        "progress": False,
    }
    result = gpuboost.cv(
        params,
        data,
        rounds,
        stratified=True,
        early_stopping_rounds=20,
        callbacks=[PruningCallback(trial, "test-logloss", interval=5)],
    )
    losses = result.scores["logloss"].mean(axis=1)
    trial.set_user_attr("n_estimators", int(losses.argmin()) + 1)
    return float(losses.min())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=300, help="the most that a trial trains")
    options = parser.parse_args()

    X, y = make_classification(options.rows, n_informative=10, flip_y=0.05, random_state=0)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    data = gpuboost.Dataset(X_train, y_train)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=0),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=options.rounds // 5),
    )
    study.optimize(lambda trial: cross_validate(trial, data, options.rounds), options.trials)

    best = study.best_params | study.best_trial.user_attrs
    model = gpuboost.GPUBoostClassifier(**best).fit(X_train, y_train)
    pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    print(f"{len(study.trials)} trials, of which {len(pruned)} were pruned")
    for name, value in best.items():
        print(f"{name:<18}{value:.3g}")
    print(f"{'test log loss':<18}{log_loss(y_test, model.predict_proba(X_test)):.4f}")


if __name__ == "__main__":
    main()
