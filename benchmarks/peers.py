"""The peers on one machine, on lrspark's objective: mean log loss, and penalties on standardised numbers.

Each imports its own library, so that as a script, `peers.py PEER TABLE SCALE TOL OUTPUT`, it loads no other.
Where they can, they fit in single precision, which is faster and reaches the same loss.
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
# From the loosest that has been seen to reach our loss.
GLUM_TOLERANCES = (1e-1, 1e-2, 1e-3, 1e-4)
SKLEARN_TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-5)
_STRIP_CELLS = 1 << 18


def arrays(data, *others, dtype=np.float32):
    """The features as one matrix, copied once and column by column, then each other column."""
    table = read(data.path, [*data.features, *others])
    x = np.empty((len(table), len(data.features)), dtype, order="F")
    for place, name in enumerate(data.features):
        np.concatenate([chunk.to_numpy() for chunk in table[name].chunks], out=x[:, place])
    return x, *(table[name].to_numpy() for name in others)


def margins(features, intercept, slopes, offset, path):
    x = read(path, features).to_pandas().to_numpy()
    return x @ slopes + intercept + (read(path, [offset])[offset].to_numpy() if offset else 0)


def chances(*arguments):
    odds = np.exp(margins(*arguments))
    return odds / (1 + odds) if odds.ndim == 1 else odds / odds.sum(axis=1, keepdims=True)


def from_coefficients(data, intercept, slopes, offset=None, link=chances):
    return Fit(partial(link, data.features, intercept, slopes, offset))


def glum(data, tol, l2=None, l1=0.0, weight=None, offset=None, dtype=np.float32, **fitting):
    from glum import GeneralizedLinearRegressor

    x, y, *others = arrays(data, "y", *filter(None, (weight, offset)), dtype=dtype)
    alpha = l1 + (data.l2 if l2 is None else l2)
    model = GeneralizedLinearRegressor(
        family="binomial",
        alpha=alpha,
        l1_ratio=l1 and l1 / alpha,
        scale_predictors=True,
        robust=False,
        gradient_tol=tol,
    )
    roles = zip(("sample_weight", "offset"), others, strict=False)
    model.fit(x, y, **{role: values.astype(x.dtype) for role, values in roles}, **fitting)
    return from_coefficients(data, model.intercept_, model.coef_, offset)


def statsmodels(data, tol):
    from statsmodels.api import Logit, add_constant

    x, y = arrays(data, "y", dtype=float)
    fitted = Logit(y, add_constant(x, has_constant="add"), check_rank=False).fit(disp=False, tol=tol)
    fitted.conf_int()
    return from_coefficients(data, fitted.params[0], fitted.params[1:])


def standardised(data, model):
    """StandardScaler takes longer than the fit, and so can scikit-learn's own change to row order."""
    x, y = arrays(data, "y")
    means = x.mean(axis=0)
    x -= means
    spreads = np.sqrt([column @ column / len(x) for column in x.T])
    rows, step = np.empty(x.shape, x.dtype), _STRIP_CELLS // x.shape[1]
    for start in range(0, len(x), step):
        np.divide(x[start : start + step], spreads, out=rows[start : start + step])
    model.fit(rows, y)
    slopes = (model.coef_.astype(float) / spreads).T.squeeze()
    return from_coefficients(data, model.intercept_ - means @ slopes, slopes)


def sklearn(data, tol, solver="lbfgs"):
    from sklearn.linear_model import LogisticRegression

    strength = 1 / (data.l2 * data.rows)
    return standardised(data, LogisticRegression(C=strength, solver=solver, tol=tol, max_iter=1000))


def sklearn_search(data, tol, solver, folds=None):
    """By default with one hold-out of a tenth, as lrspark has, in place of five folds."""
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.model_selection import ShuffleSplit

    search = LogisticRegressionCV(
        Cs=sorted(1 / (l2 * data.rows) for l2 in data.penalties),
        l1_ratios=(0,),
        cv=folds or ShuffleSplit(1, test_size=0.1, random_state=0),
        scoring="neg_log_loss",
        solver=solver,
        tol=tol,
        max_iter=1000,
        use_legacy_attributes=False,
    )
    return standardised(data, search)


def sklearn_linear(data):
    """Ridge's solver is several times faster than LinearRegression's, and takes a penalty of 0."""
    from sklearn.linear_model import Ridge

    x, y = arrays(data, "amount", dtype=float)
    model = Ridge(alpha=0, solver="cholesky", copy_X=False).fit(x, y)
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


def sklearn_metrics(data, intercept, slopes):
    from sklearn import metrics

    x, y = arrays(data, "y", dtype=float)
    scores = 1 / (1 + np.exp(-(x @ slopes + intercept)))
    metrics.average_precision_score(y, scores)
    metrics.brier_score_loss(y, scores)
    accuracy = metrics.confusion_matrix(y, scores > 0.5).trace() / len(y)
    return [metrics.log_loss(y, scores), accuracy, metrics.roc_auc_score(y, scores)]


def pandas_groups(data):
    """Every group's lines from grouped sums, which is far faster than a fit for each."""
    from pandas import concat

    frame = read(data.path, [*data.features, "amount", "group"]).to_pandas()
    keys, y, x = frame.pop("group"), frame["amount"], data.features
    terms = {"one": frame, "square": frame**2, "product": frame[x].mul(y, axis=0)}
    groups = concat(terms, axis=1, copy=False).groupby(keys)
    sums, sizes = groups.sum(), groups.size()
    means = sums["one"].div(sizes, axis=0)
    squares = sums["square"] - sums["one"] * means
    products = sums["product"] - sums["one"][x].mul(means["amount"], axis=0)
    return ((products**2 / squares[x]).max(axis=1) / squares["amount"])[sizes > 2]


if __name__ == "__main__":
    import peers  # the result must be pickled under this module's own name

    _peer, _table, _scale, _tol, _output = sys.argv[1:]
    Path(_output).write_bytes(pickle.dumps(getattr(peers, _peer)(Data(_table, float(_scale)), float(_tol))))
