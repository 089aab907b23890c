"""Longer scripts, of the kinds that tutorials and competitions have. See scripts.py."""

import functools
import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import RandomizedSearchCV, StratifiedKFold, TimeSeriesSplit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.xgb.scripts import Shape, script, table


def passengers(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"class": rng.integers(1, 4, rows), "age": rng.integers(1, 70, rows) + 0.0})
    X["sex"], X["port"] = rng.choice(["f", "m"], rows), rng.choice(["C", "Q", "S"], rows)
    X["fare"] = rng.integers(0, 40, rows) * 2.5
    luck = 3 * (X.sex == "f") - X["class"] + 2 * (X.age < 15) + rng.normal(size=rows) / 2
    X.loc[::11, "age"] = np.nan
    return X, (luck > 0).astype(int).rename("survived")


@script
def out_of_fold_predictions(xgb):
    X, y = passengers()
    X = pd.get_dummies(X).astype({"class": np.int8, "fare": np.float16})
    held, importance = np.zeros(len(X)), pd.Series(0.0, X.columns)
    for own, other in StratifiedKFold(2, shuffle=True, random_state=1).split(X, y):
        model = xgb.XGBClassifier(n_estimators=20, max_depth=np.int64(3), early_stopping_rounds=5)
        model.set_params(eval_metric="logloss", scale_pos_weight=(y == 0).sum() / (y == 1).sum())
        model.fit(X.iloc[own], y.iloc[own], eval_set=[(X.iloc[other], y.iloc[other])], verbose=0)
        held[other] = model.predict_proba(X.iloc[other])[:, 1]
        importance += model.feature_importances_
    submission = pd.DataFrame({"id": X.index, "survived": model.predict(X)})
    return metrics.roc_auc_score(y, held), importance.idxmax(), Shape(submission)


@script
def tuning_by_cv_with_borrowed_parameters(xgb):
    X, X_test, y, y_test = table("binary")
    params = {"objective": "binary:logistic", "metric": "auc", "num_leaves": 31, "verbose": -1}
    params |= {"min_child_samples": 20, "n_jobs": -1, "max_depth": 3, "random_state": None}
    model = xgb.XGBClassifier(n_estimators=12, **params)
    scores = xgb.cv(model.get_xgb_params(), xgb.DMatrix(X, y), 12, 3, True, metrics="auc", seed=4)
    model.set_params(n_estimators=scores.shape[0]).fit(X, y)
    ranked = pd.Series(model.get_booster().get_fscore()).sort_values(ascending=False)
    return scores.tail(1), model.score(X_test, y_test), sorted(ranked.index[:3])


@script
def a_pipeline_in_a_random_search(xgb):
    X, y = passengers()
    steps = [("n", SimpleImputer(), ["age", "fare"]), ("c", OneHotEncoder(), ["sex", "class"])]
    pipeline = Pipeline(
        [("columns", ColumnTransformer(steps, sparse_threshold=1)), ("xgb", xgb.XGBClassifier())]
    )
    space = {"xgb__n_estimators": np.arange(8, 10), "xgb__max_depth": range(3, 5)}
    search = RandomizedSearchCV(pipeline, space, n_iter=2, cv=2, scoring="roc_auc", random_state=0)
    search.fit(X, y, xgb__sample_weight=1 + y)
    joblib.dump(search.best_estimator_, "pipeline.joblib")
    return search.best_score_, joblib.load("pipeline.joblib").score(X, y)


@script
def classifying_texts(xgb):
    rng = np.random.default_rng(0)
    y, words = rng.integers(0, 3, 300), [f"word{index}" for index in range(30)]
    texts = [" ".join([*rng.choice(words, 5), f"topic{label}"]) for label in y]
    X = scipy.sparse.hstack(
        [v.fit_transform(texts) for v in (TfidfVectorizer(), CountVectorizer())]
    )
    params = {"objective": "multi:softprob", "num_class": 3, "eval_metric": ["merror", "mlogloss"]}
    dtrain, log = xgb.DMatrix(X, label=y), {}
    watchlist = [(dtrain, "train")]
    bst = xgb.train(params, dtrain, 4, watchlist, evals_result=log, verbose_eval=2)
    model = OneVsRestClassifier(xgb.XGBClassifier(n_estimators=3)).fit(X.tocsc(), y)
    return log["train"]["merror"], bst.predict(dtrain).argmax(1), model.predict(X.tocsr())


@script
def forecasting_with_lags(xgb):
    days = pd.date_range("2020-01-01", periods=400)
    frame = pd.DataFrame({"weekday": days.day_of_week, "week": days.isocalendar().week}, days)
    frame["sales"] = 50.0 + 20 * (frame.weekday > 4) + np.arange(400) % 3
    frame["lag"], frame["holiday"] = frame.sales.shift(7), days.day == 1
    X, y, errors = frame.drop(columns="sales"), frame[["sales"]], []
    for past, future in TimeSeriesSplit(2).split(X):
        options = {"base_score": 0.5, "booster": "gbtree", "objective": "reg:linear"}
        model = xgb.XGBRegressor(n_estimators=20, max_depth=1, **options)
        model.fit(X.iloc[past], y.iloc[past], eval_set=[(X.iloc[past], y.iloc[past])], verbose=10)
        errors.append(
            metrics.root_mean_squared_error(y.iloc[future], model.predict(X.iloc[future]))
        )
    weights = pd.DataFrame(model.feature_importances_, model.feature_names_in_, ["importance"])
    return errors, weights.importance.idxmax(), model.predict(X.tail(1)), model.evals_result()


@script
def stacking_and_wrapping(xgb):
    X, X_test, y, y_test = table("classes", 800)
    base = [("boost", xgb.XGBClassifier(n_estimators=5, max_depth=3))]
    base += [("stumps", clone(base[0][1]).set_params(max_depth=1))]
    stack = StackingClassifier(base, xgb.XGBClassifier(n_estimators=3, max_depth=2), cv=2)
    scores = [
        m.fit(X, y).score(X_test, y_test) for m in (stack, VotingClassifier(base, voting="soft"))
    ]
    small = xgb.XGBRegressor(n_estimators=5, max_depth=2)
    logged = TransformedTargetRegressor(small, func=np.log1p, inverse_func=np.expm1).fit(X, y)
    both = MultiOutputRegressor(small).fit(X, np.column_stack((y, X[:, 0])))
    return [score > 0.55 for score in scores], logged.score(X_test, y_test), Shape(both.predict(X))


@script
def selecting_and_inspecting_features(xgb):
    X, X_test, y, y_test = table()
    X, X_test = (pd.DataFrame(values, columns=list("abcde")) for values in (X, X_test))
    model = xgb.XGBRegressor(n_estimators=8, max_depth=3).fit(X, y)
    chosen = SelectFromModel(model, threshold="mean", prefit=True).get_support()
    kept = RFE(clone(model), n_features_to_select=3).fit(X, y).get_feature_names_out()
    drops = permutation_importance(model, X_test, y_test, n_repeats=1, random_state=0)
    curve = partial_dependence(model, X, ["a"], grid_resolution=2)["average"]
    shap = model.get_booster().predict(xgb.DMatrix(X_test), pred_contribs=True)
    return chosen, list(kept), drops.importances_mean, curve, np.abs(shap).mean(axis=0)


@script
def a_competitions_metric_and_marker(xgb):
    def gini(predictions, data):
        return [("gini", 2 * metrics.roc_auc_score(data.get_label(), predictions) - 1)]

    X, y = passengers()
    X = X.assign(sex=X.sex.factorize()[0], port=X.port.factorize()[0]).fillna(-999)
    matrix = functools.partial(xgb.DMatrix, missing=-999, feature_names=list(X.columns))
    dtrain, dvalid = matrix(X.values[:400], y.values[:400]), matrix(X[400:], y[400:])
    params = {"objective": "binary:logistic", "disable_default_eval_metric": 1, "max_depth": 2}
    options = {"custom_metric": gini, "maximize": True, "early_stopping_rounds": 20}
    bst = xgb.train(params, dtrain, 12, evals=[(dvalid, "valid")], verbose_eval=False, **options)
    with Path("xgb.fmap").open("w") as file:
        file.writelines(f"{index}\t{name}\tq\n" for index, name in enumerate(X.columns))
    gains = bst.get_score(fmap="xgb.fmap", importance_type="total_gain")
    p = bst.predict(dvalid, iteration_range=(0, bst.best_iteration + 1))
    return bst.best_score, max(gains, key=gains.get), gini(p, dvalid)


@script
def serving_a_categorical_model(xgb):
    X, y = passengers()
    X = X.astype({"sex": "category", "port": "category"})
    model = xgb.XGBClassifier(n_estimators=8, max_depth=2, enable_categorical=True).fit(X, y > 0)
    model.save_model("model.json")
    served, raw = xgb.XGBClassifier(enable_categorical=True), xgb.Booster()
    served.load_model("model.json")
    raw.load_model("model.json")
    request = {"class": 1, "age": 30, "sex": "f", "port": "S", "fare": 20}
    row = pd.DataFrame([request]).astype(X.dtypes)[raw.feature_names]
    config = json.loads(raw.save_config())["learner"]
    answers = served.predict(row), served.predict_proba(row), raw.inplace_predict(row)
    described = raw.feature_names, config["objective"]["name"], served.n_features_in_
    return answers, described, served.classes_, raw.attributes()


@script
def leaves_as_features_and_training_in_chunks(xgb):
    X, X_test, y, y_test = table()
    params, bst = {"max_depth": 2, "learning_rate": 0.5, "tree_method": "hist"}, None
    for rows in np.array_split(np.arange(len(X)), 2):
        bst = xgb.train(params, xgb.DMatrix(X[rows], y[rows]), num_boost_round=3, xgb_model=bst)
    leaves = OneHotEncoder().fit_transform(bst.predict(xgb.DMatrix(X), pred_leaf=True))
    second = xgb.XGBRegressor(n_estimators=5, max_depth=2).fit(leaves, y)
    curve = [
        metrics.r2_score(y_test, bst.predict(xgb.DMatrix(X_test), iteration_range=(0, end)))
        for end in range(1, bst.num_boosted_rounds() + 1)
    ]
    changed = {k: v for k, v in second.get_params().items() if v is not None and v == v}
    return curve, leaves.shape, second.score(leaves, y), sorted(changed), repr(second)[:13]
