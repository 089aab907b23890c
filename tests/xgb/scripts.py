"""Ordinary XGBoost scripts. Each takes the imported module, and returns what it found.

Floats in the results must be close under both imports, and everything else equal. What is wrapped
in `Shape` need only have the same type, shape and dtype.
"""

import copy
import json
import pickle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import accuracy_score, log_loss, mean_absolute_error, ndcg_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

SCRIPTS = []


class Shape(NamedTuple):
    value: Any


def script(function):
    SCRIPTS.append(function)
    return function


def table(kind="values", rows=1600, seed=0):
    """Training and test halves. Few distinct values give both libraries the same bins."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5)).round(1)
    y = 2 * X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=rows)
    edges = {"binary": [0], "classes": [-1, 1], "grades": [0, 1.5, 3]}
    y = np.digitize(y, edges[kind]) if kind in edges else y
    return X[: rows // 2], X[rows // 2 :], y[: rows // 2], y[rows // 2 :]


def matrices(xgb, kind="values"):
    X, X_test, y, y_test = table(kind)
    return xgb.DMatrix(X, label=y), xgb.DMatrix(X_test, label=y_test)


@script
def first_steps(xgb):
    dtrain, dtest = matrices(xgb, "binary")
    params = {"max_depth": 2, "eta": 1, "objective": "binary:logistic", "nthread": 1, "seed": 7}
    params["eval_metric"] = ["auc", "logloss", "error@0.6"]
    log = {}
    bst = xgb.train(params, dtrain, 5, evals=[(dtrain, "train"), (dtest, "eval")], evals_result=log)
    bst.save_model("model.json")
    bst.save_model("model.ubj")
    loaded = xgb.Booster({"nthread": 1})
    loaded.load_model("model.ubj")
    copies = [loaded, xgb.Booster(model_file="model.json"), xgb.Booster(model_file=bst.save_raw())]
    copies += [pickle.loads(pickle.dumps(bst)), copy.deepcopy(bst), bst.copy()]
    p = bst.predict(dtest)
    assert all(np.allclose(other.predict(dtest), p, atol=1e-6) for other in copies)
    cells = [cell.split(":") for cell in bst.eval(dtest, "held", 3).split("\t")[1:]]
    scores = {name: float(score) for name, score in cells}
    return log, Shape(p), log_loss(dtest.get_label(), p), scores, loaded.num_boosted_rounds()


@script
def loose_parameters(xgb):
    dtrain, dtest = matrices(xgb)
    pairs = [("objective", "reg:squarederror"), ("eta", "0.2"), ("max_depth", "3"), ("alpha", 1)]
    pairs += [("lambda", np.float32(2)), ("min_split_loss", 0.5), ("tree_method", "hist")]
    pairs += [("eval_metric", "mae"), ("eval_metric", "rmse"), ("gamma", None), ("verbosity", 0)]
    pairs += [("huber_slope", 2), ("max_cat_to_onehot", 8), ("booster", "gbtree")]
    pairs += [("monotone_constraints", "(1,0)"), ("interaction_constraints", "[[0], [1, 2]]")]
    log = {}
    with xgb.config_context(verbosity=0):
        inside = xgb.get_config()["verbosity"]
        bst = xgb.train(pairs, dtrain, 12, evals=[(dtest, "v")], evals_result=log, verbose_eval=5)
    learner = json.loads(bst.save_config())["learner"]
    base = json.loads(learner["learner_model_param"]["base_score"])
    depth = learner["gradient_booster"]["tree_train_param"]["max_depth"]
    return log, inside, xgb.get_config()["verbosity"], learner["objective"]["name"], base, depth


@script
def early_stopping_and_slices(xgb):
    dtrain, dtest = matrices(xgb)
    options = {"evals": [(dtest, "valid")], "early_stopping_rounds": 4, "verbose_eval": False}
    bst = xgb.train({"eta": 0.5, "max_depth": 4}, dtrain, num_boost_round=200, **options)
    end = bst.best_iteration + 1
    best = bst.predict(dtest, iteration_range=(0, end))
    assert np.allclose(best, bst[:end].predict(dtest), atol=1e-5)
    assert np.isclose(np.sqrt(np.mean((best - dtest.get_label()) ** 2)), bst.best_score)
    bst.set_attr(author="me")
    bst.save_model("model.json")
    loaded = xgb.Booster(model_file="model.json")
    assert loaded.best_iteration == bst.best_iteration
    sizes = [part.num_boosted_rounds() for part in (bst[1:5:2], bst[2], *bst[:2])]
    return bst.num_boosted_rounds() - end, bst.best_score, sorted(loaded.attributes()), sizes


@script
def prediction_flags(xgb):
    shapes = []
    for kind, params in [
        ("binary", {"objective": "binary:logistic"}),
        ("classes", {"objective": "multi:softmax", "num_class": 3}),
        ("classes", {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2}),
    ]:
        dtrain, dtest = matrices(xgb, kind)
        bst, few = xgb.train(params | {"max_depth": 2}, dtrain, 3), dtest.slice([0, 5, 9, 9])
        flags = ("training", "output_margin", "pred_leaf", "pred_contribs", "pred_interactions")
        for strict in (False, True):
            shapes += [bst.predict(few, strict_shape=strict, **{flag: True}) for flag in flags]
            shapes.append(bst.inplace_predict(np.ones((1, 5)), strict_shape=strict))
        shapes.append(bst.predict(few, pred_leaf=True, iteration_range=(0, 1)))
        margins = bst.inplace_predict(table(kind)[1][[0, 5, 9, 9]], predict_type="margin")
        assert np.allclose(bst.predict(few, pred_contribs=True).sum(-1), margins, atol=1e-5)
    return list(map(Shape, shapes))


@script
def cross_validation(xgb):
    dtrain, _ = matrices(xgb, "binary")
    params = {"max_depth": 2, "objective": "binary:logistic"}

    def rebalance(dtrain, dtest, params):
        labels = dtrain.get_label()
        return dtrain, dtest, params | {"scale_pos_weight": np.sum(labels == 0) / labels.sum()}

    plain = xgb.cv(params, dtrain, 4, nfold=4, metrics=("auc", "logloss"), seed=3, verbose_eval=2)
    balanced = xgb.cv(params, dtrain, 3, stratified=True, fpreproc=rebalance, as_pandas=False)
    split = xgb.cv(params, dtrain, 3, folds=KFold(2), metrics="error")
    stopped = xgb.cv(params | {"eta": 1}, dtrain, 100, early_stopping_rounds=3)
    assert stopped["test-logloss-mean"].idxmin() == len(stopped) - 1 < 50
    return plain, balanced, split, stopped["test-logloss-mean"].min()


@script
def custom_objective_and_metric(xgb):
    def logistic(margins, dtrain):
        p = 1 / (1 + np.exp(-margins))
        return p - dtrain.get_label(), p * (1 - p)

    def squared(margins, dtrain):
        return margins - dtrain.get_label(), np.ones_like(margins)

    def mean(predictions, matrix):
        assert predictions.dtype == np.float32
        return "spread", float(predictions.std() + matrix.get_label().mean())

    dtrain, dtest = matrices(xgb, "binary")
    found = []
    for params, obj in [
        ({"objective": "binary:logistic"}, logistic),
        ({"objective": "binary:logistic", "eval_metric": "rmse", "base_score": 0.3}, logistic),
        ({"objective": "binary:logistic"}, None),
        ({"disable_default_eval_metric": 1}, squared),
    ]:
        params["max_depth"], log = 2, {}
        options = {"obj": obj, "custom_metric": mean}
        evals = [(dtrain, "train"), (dtest, "test")]
        bst = xgb.train(params, dtrain, 3, evals=evals, evals_result=log, **options)
        more = xgb.train(params, dtrain, 2, xgb_model=bst, obj=obj)
        more.save_model("custom.json")
        p = xgb.Booster(model_file="custom.json").predict(dtest)
        found += [log, float(p.std()), float(p.mean()), xgb.cv(params, dtrain, 2, **options)]
    return found


@script
def callbacks(xgb):
    class Spy(xgb.callback.TrainingCallback):
        def __init__(self):
            self.seen = []

        def after_iteration(self, model, epoch, evals_log):
            p = model.predict(dtest)
            self.seen.append((epoch, model.num_boosted_rounds(), float(p.std())))
            if epoch == 2:
                model.set_param({"max_depth": 1})
            return epoch == 6

    dtrain, dtest = matrices(xgb)
    spy, evals = Spy(), [(dtest, "valid"), (dtrain, "train")]
    watchers = [
        xgb.callback.LearningRateScheduler(lambda epoch: 0.3),
        xgb.callback.TrainingCheckPoint(".", name="saved", interval=3),
        xgb.callback.TrainingCheckPoint(".", as_pickle=True, interval=5),
        xgb.callback.EvaluationMonitor(period=4),
        spy,
    ]
    xgb.train({"max_depth": 3}, dtrain, 20, evals=evals, verbose_eval=False, callbacks=watchers)
    stop = xgb.callback.EarlyStopping(
        rounds=2, metric_name="rmse", data_name="valid", save_best=True, min_delta=0.2
    )
    best = xgb.train({"max_depth": 3}, dtrain, 50, evals=evals, callbacks=[stop])
    saved = xgb.Booster(model_file="saved_6.ubj").num_boosted_rounds()
    return spy.seen, best.num_boosted_rounds(), best.best_iteration, best.best_score, saved


@script
def continuing(xgb):
    dtrain, dtest = matrices(xgb, "binary")
    params = {"objective": "binary:logistic", "max_depth": 3}
    first = xgb.train(params, dtrain, 3)
    first.save_model("first.json")
    by_hand = xgb.Booster(params, [dtrain])
    for round in range(5):
        by_hand.update(dtrain, round)
    models = [xgb.train(params, dtrain, 2, xgb_model=start) for start in (first, "first.json")]
    for matrix in (offset := matrices(xgb, "binary")):
        matrix.set_base_margin(first.predict(matrix, output_margin=True))
    predictions = [model.predict(dtest) for model in (*models, by_hand)]
    predictions.append(xgb.train(params, offset[0], 2).predict(offset[1]))
    losses = [log_loss(dtest.get_label(), p) for p in predictions]
    return losses, [model.num_boosted_rounds() for model in (first, *models, by_hand)]


@script
def matrix_interface(xgb):
    X, X_test, y, y_test = table()
    X[::7, 1] = -999
    names, weights = list("abcde"), np.linspace(1, 3, len(y))
    dtrain = xgb.DMatrix(X, missing=-999, feature_names=names)
    empty = [dtrain.get_label(), dtrain.get_weight(), dtrain.get_base_margin(), dtrain.get_group()]
    dtrain.set_label(y)
    dtrain.set_info(weight=weights)
    part = dtrain.slice(range(10))
    part.set_group([4, 6])
    sparse = xgb.DMatrix(scipy.sparse.csr_matrix(np.where(X == -999, 0, X)), y)
    binned = xgb.QuantileDMatrix(X_test, y_test, max_bin=64)
    valid = xgb.QuantileDMatrix(X_test, y_test, ref=binned, max_bin=64)
    predictions = [
        xgb.train({}, dtrain).predict(xgb.DMatrix(X_test, feature_names=names)),
        xgb.train({"max_depth": 3}, sparse).predict(xgb.DMatrix(scipy.sparse.csc_matrix(X_test))),
        xgb.train({"max_bin": 64, "max_depth": 3}, binned).predict(valid),
    ]
    sizes = [(m.num_row(), m.num_col(), m.num_nonmissing()) for m in (dtrain, part, sparse)]
    fields = [part.get_label(), part.get_float_info("weight"), part.get_uint_info("group_ptr")]
    scores = [r2_score(y_test, p) for p in predictions]
    return empty, sizes, fields, part.feature_names, part.get_data().toarray(), scores


@script
def batches(xgb):
    X, X_test, y, y_test = table()

    class Quarters(xgb.DataIter):
        def __init__(self):
            self.index = 0
            super().__init__()

        def reset(self):
            self.index = 0

        def next(self, input_data):
            if self.index == 4:
                return False
            input_data(data=X[self.index :: 4], label=y[self.index :: 4])
            self.index += 1
            return True

    dtrain = xgb.QuantileDMatrix(Quarters())
    bst = xgb.train({"max_depth": 3}, dtrain)
    return dtrain.num_row(), r2_score(y_test, bst.inplace_predict(X_test))


@script
def categories_and_trees(xgb):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.integers(0, 9, 600) + 0.5, "noise": rng.normal(size=600)})
    X["colour"] = pd.Categorical(rng.choice(["red", "green", "blue"], 600))
    y = (X["size"] > 4) * 5.0 + (X["colour"] == "green") * 3
    dtrain = xgb.DMatrix(X, y, enable_categorical=True)
    bst = xgb.train({"max_depth": 2}, dtrain, 4)
    bst.dump_model("dump.txt", with_stats=True)
    kinds = ("weight", "gain", "cover", "total_gain", "total_cover")
    root = json.loads(bst.get_dump(dump_format="json", with_stats=True)[0])
    frame = bst.trees_to_dataframe()
    leaves = frame[(frame.Tree == 0) & (frame.Feature == "Leaf")].set_index("Node").Gain
    reached = leaves[bst.predict(dtrain, pred_leaf=True)[:, 0].astype(int)].to_numpy(float)
    first = bst.predict(dtrain, iteration_range=(0, 1))
    assert np.allclose(first - reached, y.mean(), atol=1e-5)
    return (
        [bst.get_score(importance_type=kind) for kind in kinds],
        (bst.feature_names, bst.feature_types, bst.num_features(), len(bst.get_dump())),
        (list(root), root["split"], root["gain"], bst.get_dump()[0].split("<")[0]),
        (list(frame.columns.drop("Target", errors="ignore")), list(frame.Feature), list(frame.ID)),
        Shape(bst.get_split_value_histogram("size")),
        bst.inplace_predict(X),
    )


@script
def classifier(xgb):
    found = []
    for kind, objective in [("binary", "binary:logistic"), ("classes", "multi:softmax")]:
        X, X_test, y, y_test = table(kind)
        X, X_test = (pd.DataFrame(part, columns=list("abcde")) for part in (X, X_test))
        model = xgb.XGBClassifier(n_estimators=30, max_depth=3, objective=objective, eta=0.4)
        model.set_params(early_stopping_rounds=30, min_split_loss=0.1, random_state=1)
        model.fit(X, y, eval_set=[(X, y), (X_test, y_test)], verbose=10)
        model.save_model("model.json")
        loaded = xgb.XGBClassifier()
        loaded.load_model("model.json")
        p = model.predict_proba(X_test)
        assert np.allclose(loaded.predict_proba(X_test), p, atol=1e-6)
        assert (pickle.loads(pickle.dumps(model)).predict(X) == loaded.predict(X)).all()
        assert model.apply(X).shape[1] % (model.best_iteration + 1) == 0
        curves = {name: list(scores) for name, scores in model.evals_result().items()}
        found += [Shape(p), Shape(model.predict(X)), Shape(model.feature_importances_), curves]
        found += [model.classes_, loaded.n_classes_, model.n_features_in_, model.feature_names_in_]
        found += [model.score(X_test, y_test), model.best_score, model.get_params()["eta"]]
    return [*found, sorted(model.get_params()), sorted(model.get_xgb_params())]


@script
def regressor(xgb):
    X, X_test, y, y_test = table()

    def squared(y_true, y_pred):
        return y_pred - y_true, np.ones_like(y_true)

    options = {"n_estimators": 15, "max_depth": 3}
    model = xgb.XGBRegressor(eval_metric=mean_absolute_error, importance_type="weight", **options)
    model.fit(X, y, sample_weight=np.abs(X[:, 3]) + 1, eval_set=[(X_test, y_test)], verbose=False)
    more = xgb.XGBRegressor(**options).fit(X, y, xgb_model=model.get_booster())
    custom = xgb.XGBRegressor(objective=squared, **options).fit(X, y)
    pair = xgb.XGBRegressor(**options).fit(X, np.column_stack((y, -y)))
    labels = xgb.XGBClassifier(**options).fit(X, X[:, :3] > 0)
    arrays = [model.apply(X), pair.predict(X), labels.predict(X), labels.predict_proba(X)]
    return (
        [fitted.score(X_test, y_test) for fitted in (model, more, custom)],
        (model.evals_result(), model.intercept_, int(model.feature_importances_.argmax())),
        [Shape(array) for array in (*arrays, model.predict(X, iteration_range=(0, 3)))],
        hasattr(model, "best_iteration"),
    )


@script
def other_objectives(xgb):
    X, X_test, y, y_test = table()
    counts = np.random.default_rng(0).poisson(np.exp(y / 4))
    found = []
    for labels, params in [
        (y, {"objective": "reg:quantileerror", "quantile_alpha": np.array([0.1, 0.5, 0.9])}),
        (y > 0, {"objective": "binary:logitraw"}),
        (counts, {"objective": "count:poisson"}),
        (counts, {"objective": "reg:tweedie", "tweedie_variance_power": 1.2}),
    ]:
        bst = xgb.train(params | {"max_depth": 3}, xgb.DMatrix(X, labels), 30)
        p = xgb.Booster(model_file=bst.save_raw("json")).inplace_predict(X_test)
        found += [
            Shape(p),
            bool(p.min() < 0),
            np.corrcoef(p.reshape(len(p), -1)[:, 0], y_test) > 0.6,
        ]
    times = xgb.DMatrix(X)
    times.set_float_info("label_lower_bound", np.exp(y / 3))
    times.set_float_info("label_upper_bound", np.where(X[:, 4] > 1, np.inf, np.exp(y / 3)))
    log, params = (
        {},
        {"objective": "survival:aft", "aft_loss_distribution": "normal", "max_depth": 2},
    )
    xgb.train(params, times, 30, evals=[(times, "t")], evals_result=log, verbose_eval=False)
    return found, log["t"]["aft-nloglik"][-1]


@script
def ranking(xgb):
    X, X_test, y, y_test = table("grades")
    qid = np.arange(len(y)) // 20

    def ndcg(y_true, scores):
        return ndcg_score([y_true], [scores])

    options = {"n_estimators": 10, "max_depth": 3, "lambdarank_pair_method": "topk"}
    model = xgb.XGBRanker(lambdarank_num_pair_per_sample=8, eval_metric=["ndcg@5"], **options)
    model.fit(X, y, qid=qid, eval_set=[(X_test, y_test)], eval_qid=[qid], verbose=5)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(qid=qid)
    framed = xgb.XGBRanker(eval_metric=ndcg, **options).fit(
        frame, y, eval_set=[(frame, y)], verbose=0
    )
    dtrain = xgb.DMatrix(X, y, group=[20] * 40, weight=np.linspace(1, 2, 40))
    folds = xgb.cv({"objective": "rank:ndcg", "max_depth": 3}, dtrain, 10)
    return (
        (Shape(model.predict(X_test)), Shape(framed.predict(frame)), list(folds.columns)),
        [model.evals_result()["validation_0"]["ndcg@5"][-1], folds.iloc[-1, 2]],
        [framed.evals_result()["validation_0"]["ndcg"][-1], framed.score(frame, y)],
    )


@script
def scikit_learn_tools(xgb):
    X, X_test, y, y_test = table("binary")
    model = xgb.XGBClassifier(n_estimators=8, eval_metric="mlogloss", reg_lambda=2)
    grid = {"max_depth": [1, 3], "eta": [0.01, 0.5]}
    search = GridSearchCV(model.set_params(eval_metric="logloss"), grid, cv=2).fit(X, y)
    pipeline = make_pipeline(StandardScaler(), xgb.XGBRegressor(n_estimators=8, max_depth=2))
    calibrated = CalibratedClassifierCV(search.best_estimator_, cv=2).fit(X, y)
    forest = xgb.XGBRFClassifier(n_estimators=20, random_state=0).fit(X, y)
    return (
        (search.best_score_, Shape(search.predict(X_test)), cross_val_score(pipeline, X, y, cv=2)),
        [accuracy_score(y_test, fitted.predict(X_test)) for fitted in (calibrated, forest)],
        (forest.get_booster().num_boosted_rounds(), len(forest.get_booster().get_dump())),
    )


@script
def importance_plot(xgb):
    from matplotlib.figure import Figure

    X, _, y, _ = table()
    model = xgb.XGBRegressor(n_estimators=5, max_depth=3).fit(X, y)
    options = {"importance_type": "total_gain", "max_num_features": 1, "color": "grey"}
    ax = xgb.plot_importance(model, ax=Figure().subplots(), **options)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    return labels, ax.get_title(), ax.get_xlabel(), float(ax.patches[0].get_width())
