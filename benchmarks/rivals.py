"""The peers of the default model, each free to choose its own. `data` is a `Data` or a `Public`."""

import os
import warnings

import numpy as np
import pyarrow.parquet as pq
from judges import Fit

# From here, larger steps and trees reach the same loss sooner, and a refit adds nothing.
_LARGE_ROWS = 200_000
_PATIENCE = 30


def _frame(path, columns):
    """Text as categories, and a time as its trend and its calendar parts."""
    frame = pq.read_table(path, columns=columns).to_pandas(strings_to_categorical=True)
    for name in frame.select_dtypes("datetime"):
        times = frame[name]
        frame[name] = (times - np.datetime64(0, "s")).dt.total_seconds()
        for part in "hour", "weekday", "month":
            frame[f"{name} {part}"] = getattr(times.dt, part)
    return frame


def _training(data):
    """The features, the targets, and the classes that those number."""
    x = _frame(data.path, [*data.features, data.target])
    y = x.pop(data.target).to_numpy()
    if data.is_regression:
        return x, y.astype(float), []
    classes, codes = np.unique(y, return_inverse=True)
    return x, codes, classes.tolist()


def _fit_of(data, predict, classes):
    return Fit(lambda path: predict(_frame(path, data.features)), lambda: {"classes": classes})


def lightgbm(data):
    """Stops early on held-out rows. A small table is then fitted whole, for that many rounds."""
    from lightgbm import Dataset, early_stopping, train

    x, y, classes = _training(data)
    is_large = len(y) >= _LARGE_ROWS
    params = {"learning_rate": 0.1, "num_leaves": 63} if is_large else {"learning_rate": 0.05}
    params |= {"num_threads": os.cpu_count(), "force_col_wise": True, "verbose": -1, "seed": 0}
    if len(classes) > 2:
        params |= {"objective": "multiclass", "num_class": len(classes)}
    else:
        params |= {"objective": "binary" if classes else "regression"}
    whole = Dataset(x, y, params=params).construct()  # or its subsets would not know the categories' order
    is_held = np.random.default_rng(0).random(len(y)) < (0.1 if is_large else 0.2)
    kept, held = (whole.subset(np.flatnonzero(rows)) for rows in (~is_held, is_held))
    booster = train(params, kept, 5000, [held], callbacks=[early_stopping(_PATIENCE, verbose=False)])
    if not is_large:
        booster = train(params, whole, booster.best_iteration)
    return _fit_of(data, booster.predict, classes)


def ebm(data):
    """Two bags, one to a core, and ten pairs. Its defaults take many times as long for little gain."""
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
    from joblib import parallel_config

    x, y, classes = _training(data)
    kind = ExplainableBoostingClassifier if classes else ExplainableBoostingRegressor
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # about what it cannot draw
        parallel_config("loky", idle_worker_timeout=20),  # idle workers keep this process from ending
    ):
        model = kind(outer_bags=2, interactions=10, n_jobs=2, random_state=0).fit(x, y)
    return _fit_of(data, model.predict_proba if classes else model.predict, classes)


def sklearn(data):
    """Straight lines, with indicators for levels and gaps, and a penalty chosen by cross-validation."""
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegressionCV, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    x, y, classes = _training(data)
    numbers = [name for name in x.select_dtypes("number") if name in data.features]
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        sparse_threshold=0,
    )
    penalties = np.geomspace(1e-2, 1e4, 13)
    search = LogisticRegressionCV(
        Cs=sorted(1 / penalties),
        l1_ratios=(0,),
        scoring="neg_log_loss",
        solver="newton-cholesky",
        use_legacy_attributes=False,
    )
    model = make_pipeline(encoder, search if classes else RidgeCV(penalties)).fit(x, y)
    return _fit_of(data, model.predict_proba if classes else model.predict, classes)
