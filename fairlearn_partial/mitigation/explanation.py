"""Explain a rule by the user's own columns. Contributions add up as the rule's terms do."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairlearn_partial._estimator_utils import split_steps, transform
from fairlearn_partial._lazy import import_extra
from fairlearn_partial._matrices import dense, one_hot
from fairlearn_partial._tables import as_frame, is_table
from fairlearn_partial._types import Floats
from fairlearn_partial.mitigation.contributions import by_sampling, contributions
from fairlearn_partial.mitigation.naming import output_names, own_names, source
from fairlearn_partial.mitigation.rule import Rule


def mean_inputs(rule: Rule, X: Any) -> list[Floats | None]:
    """Return the mean row that reaches each learner's last step, and then that of any correction.

    It is None where that is no table of numbers.
    """
    tables = [transform(split_steps(scorer.model)[0], X) for scorer in rule.scorers]
    tables += [] if rule.correction is None else [rule.correction.encode(X)]
    return list(map(_mean, tables))


def _mean(table: Any) -> Floats | None:
    if sparse.issparse(table):
        return np.asarray(table.mean(axis=0)).ravel()
    if not is_table(table):
        return None
    frame = as_frame(table, "X")
    if any(dtype.kind not in "biuf" for dtype in frame.dtypes):
        return None
    return np.nan_to_num(frame.to_numpy(float, na_value=np.nan)).mean(axis=0)


def explain(rule: Rule, X: Any, means: list[Floats | None] | None, background: Any) -> Any:
    """Return a `shap.Explanation` of a rule's margins."""
    shap, own = import_extra("shap"), own_names(X)
    names, parts = zip(*_terms(rule, X, means, background), strict=True)
    sources = [source(name, own) for of_term in names for name in of_term]
    own = own if set(own) & set(sources) else []
    codes, features = pd.factorize(np.array([*own, *sources], dtype=object))
    by_feature = one_hot(codes[len(own) :], len(features))
    values = np.stack([v @ by_feature for v in np.concatenate(parts, axis=1).transpose(2, 0, 1)], 2)
    base = rule.margins(X).T - values.sum(axis=1)
    if base.shape[1] == 1:
        values, base = values[..., 0], base[:, 0]
    else:
        values, base = np.insert(values, 0, 0, axis=2), np.insert(base, 0, 0, axis=1)
    data = None
    if len(own) == len(features):
        data = dense(X) if sparse.issparse(X) else as_frame(X, "X").to_numpy()
    return shap.Explanation(values, base, data, feature_names=features.tolist())


def _terms(
    rule: Rule, X: Any, means: list[Floats | None] | None, background: Any
) -> Iterator[tuple[list[str], Floats]]:
    """Yield the names of each term's inputs, and their contributions."""
    for i, (scorer, weight) in enumerate(zip(rule.scorers, rule.weights, strict=True)):
        steps, last = split_steps(scorer.model)
        inputs, mean = transform(steps, X), None if means is None else means[i]
        if not is_table(inputs) and not is_table(X):
            raise ValueError("explain needs X as a table, or a Pipeline that makes one of it.")
        names = output_names(steps, X, np.shape(inputs)[1]) if is_table(inputs) else None
        if names is not None:
            others = None if background is None else transform(steps, background)
            mean = mean if others is None else _mean(others)
            values = contributions(replace(scorer, model=last), inputs, mean, others)
        elif background is not None:
            names, values = own_names(X), by_sampling(scorer, X, background)
        else:
            raise ValueError(
                "A transformer in the Pipeline does not name its outputs, so they cannot be traced "
                "to the columns of X. Give it get_feature_names_out, as FunctionTransformer(..., "
                "feature_names_out='one-to-one') does, or pass some rows of X as background."
            )
        yield names, values @ weight.T
    if (correction := rule.correction) is not None:
        table = transform(correction.steps, X)
        labels = np.array(output_names(correction.steps, X, np.shape(table)[1]), dtype=object)
        if (columns := correction.positions(table)) is not None:
            labels = labels[columns]
        encoded = dense(correction.encode(X))
        if background is not None:
            encoded = encoded - dense(correction.encode(background)).mean(axis=0)
        elif means is not None and means[-1] is not None:
            encoded = encoded - means[-1]
        yield labels[correction.encoder.sources()].tolist(), encoded[:, :, None] * correction.coef
