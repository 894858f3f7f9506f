"""The peers on one machine, on lrspark's objective: mean log loss, and penalties on standardised numbers.

Each imports its own library, so that as a script, `peers.py PEER TABLE SCALE OUTPUT`, it loads no other.
"""

import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np
from judges import Fit
from measure import Data
from tables import read

TEXT_LENGTH = 3  # lrspark's length for a row of words; scikit-learn's is 1


def arrays(data, *others):
    """The features as one matrix, then each other column."""
    table = read(data.path, [*data.features, *others])
    return table.select(data.features).to_pandas().to_numpy(), *(table[name].to_numpy() for name in others)


def margins(features, intercept, slopes, offset, path):
    x = read(path, features).to_pandas().to_numpy()
    return x @ slopes + intercept + (read(path, [offset])[offset].to_numpy() if offset else 0)


def chances(*arguments):
    odds = np.exp(margins(*arguments))
    return odds / (1 + odds) if odds.ndim == 1 else odds / odds.sum(axis=1, keepdims=True)


def from_coefficients(data, intercept, slopes, offset=None, link=chances):
    return Fit(partial(link, data.features, intercept, slopes, offset))


def glum(data, l2=None, l1=0.0, weight=None, offset=None, **fitting):
    from glum import GeneralizedLinearRegressor

    x, y, *others = arrays(data, "y", *filter(None, (weight, offset)))
    alpha = l1 + (data.l2 if l2 is None else l2)
    model = GeneralizedLinearRegressor(
        family="binomial", alpha=alpha, l1_ratio=l1 and l1 / alpha, scale_predictors=True, robust=False
    )
    model.fit(x, y, **dict(zip(("sample_weight", "offset"), others, strict=False)), **fitting)
    return from_coefficients(data, model.intercept_, model.coef_, offset)


def statsmodels(data):
    from statsmodels.api import Logit, add_constant

    x, y = arrays(data, "y")
    fitted = Logit(y, add_constant(x, has_constant="add"), check_rank=False).fit(disp=False)
    fitted.conf_int()
    return from_coefficients(data, fitted.params[0], fitted.params[1:])


def standardised(data, model, target="y", link=chances):
    from sklearn.preprocessing import StandardScaler

    x, y = arrays(data, target)
    scaler = StandardScaler(copy=False)
    model.fit(scaler.fit_transform(np.require(x, requirements="W")), y)
    slopes = (model.coef_ / scaler.scale_).T.squeeze()
    return from_coefficients(data, model.intercept_ - scaler.mean_ @ slopes, slopes, link=link)


def sklearn(data, solver="lbfgs"):
    from sklearn.linear_model import LogisticRegression

    return standardised(data, LogisticRegression(C=1 / (data.l2 * data.rows), solver=solver, max_iter=1000))


def sklearn_search(data, folds=None):
    """By default with one hold-out of a tenth, as lrspark has, in place of five folds."""
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.model_selection import ShuffleSplit

    search = LogisticRegressionCV(
        Cs=sorted(1 / (l2 * data.rows) for l2 in data.penalties),
        l1_ratios=(0,),
        cv=folds or ShuffleSplit(1, test_size=0.1, random_state=0),
        scoring="neg_log_loss",
        max_iter=1000,
        use_legacy_attributes=False,
    )
    return standardised(data, search)


def sklearn_linear(data):
    """Ridge's solver is several times faster than LinearRegression's, and takes a penalty of 0."""
    from sklearn.linear_model import Ridge

    x, y = arrays(data, "amount")
    model = Ridge(alpha=0, solver="cholesky").fit(x, y)
    return from_coefficients(data, model.intercept_, model.coef_, link=margins)


def pipeline(data, **options):
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    strength = 1 / (data.l2 * data.rows)
    if data.features == ["text"]:
        encoder = make_column_transformer((TfidfVectorizer(binary=True, smooth_idf=False), "text"))
        strength *= TEXT_LENGTH**2
    else:
        encoder = make_column_transformer(
            (StandardScaler(), make_column_selector("^x")),
            (OneHotEncoder(handle_unknown="ignore"), make_column_selector("^c")),
        )
    frame = read(data.path, [*data.features, "y"]).to_pandas()
    model = LogisticRegression(C=strength, max_iter=1000, **options)
    return make_pipeline(encoder, model).fit(frame[data.features], frame["y"])


def sklearn_encoded(data, **options):
    fitted = pipeline(data, **options)
    return Fit(lambda path: fitted.predict_proba(read(path, data.features).to_pandas()))


def sklearn_metrics(data, model):
    from sklearn import metrics

    x, y = arrays(data, "y")
    scores = 1 / (1 + np.exp(-(x @ model.slopes[:, 0] + model.intercept)))
    metrics.average_precision_score(y, scores)
    metrics.brier_score_loss(y, scores)
    accuracy = metrics.confusion_matrix(y, scores > 0.5).trace() / len(y)
    return [metrics.log_loss(y, scores), accuracy, metrics.roc_auc_score(y, scores)]


def pandas_groups(data):
    """Every group's lines from grouped sums, which is far faster than a fit for each."""
    frame = read(data.path, [*data.features, "amount", "group"]).to_pandas()
    keys = frame.pop("group")
    centred = frame - frame.groupby(keys).transform("mean")
    squares = (centred**2).groupby(keys).sum()
    products = centred[data.features].mul(centred["amount"], axis=0).groupby(keys).sum()
    slopes = products / squares[data.features]
    return ((slopes * products).max(axis=1) / squares["amount"])[keys.value_counts().sort_index() > 2]


if __name__ == "__main__":
    import peers  # the result must be pickled under this module's own name

    _peer, _table, _scale, _output = sys.argv[1:]
    Path(_output).write_bytes(pickle.dumps(getattr(peers, _peer)(Data(_table, float(_scale)))))
