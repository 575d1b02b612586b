"""One soft constraint for each fairness notion."""

from fairlearn_partial._statistics import NOTIONS
from fairlearn_partial.constraints.parity import SoftParity


class SoftDemographicParity(SoftParity):
    """Equal selection rates across groups that are only partly known.

    Takes the place of fairlearn's `DemographicParity`. See `SoftParity` for the parameters.

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> moment = fp.SoftDemographicParity()
    >>> moment.load_data([[0], [1], [2], [3]], [0, 0, 1, 1], group_proba=[0.2, 0.8, 0.4, 0.6])
    >>> moment.gamma(lambda X: [0, 1, 1, 0])["+"].round(2).to_dict()
    {('all', 0): -0.1, ('all', 1): 0.1}
    """

    notion = NOTIONS["demographic_parity"]


class SoftEqualizedOdds(SoftParity):
    """Equal true and false positive rates across groups that are only partly known.

    Takes the place of fairlearn's `EqualizedOdds`. See `SoftParity` for the parameters.

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> moment = fp.SoftEqualizedOdds()
    >>> moment.load_data([[0], [1], [2], [3]], [0, 0, 1, 1], group_proba=[0.2, 0.8, 0.4, 0.6])
    >>> moment.gamma(lambda X: [0, 1, 1, 0])["+"].round(2).to_dict()
    {('label=0', 0): -0.3, ('label=0', 1): 0.3, ('label=1', 0): 0.1, ('label=1', 1): -0.1}
    """

    notion = NOTIONS["equalized_odds"]


class SoftTruePositiveRateParity(SoftParity):
    """Equal true positive rates across groups that are only partly known.

    Takes the place of fairlearn's `TruePositiveRateParity`. See `SoftParity` for the parameters.

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> moment = fp.SoftTruePositiveRateParity()
    >>> moment.load_data([[0], [1], [2], [3]], [0, 0, 1, 1], group_proba=[0.2, 0.8, 0.4, 0.6])
    >>> moment.gamma(lambda X: [0, 1, 1, 0])["+"].round(2).to_dict()
    {('label=1', 0): 0.1, ('label=1', 1): -0.1}
    """

    notion = NOTIONS["true_positive_rate_parity"]


class SoftFalsePositiveRateParity(SoftParity):
    """Equal false positive rates across groups that are only partly known.

    Takes the place of fairlearn's `FalsePositiveRateParity`. See `SoftParity` for the parameters.

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> moment = fp.SoftFalsePositiveRateParity()
    >>> moment.load_data([[0], [1], [2], [3]], [0, 0, 1, 1], group_proba=[0.2, 0.8, 0.4, 0.6])
    >>> moment.gamma(lambda X: [0, 1, 1, 0])["+"].round(2).to_dict()
    {('label=0', 0): -0.3, ('label=0', 1): 0.3}
    """

    notion = NOTIONS["false_positive_rate_parity"]


class SoftErrorRateParity(SoftParity):
    """Equal error rates across groups that are only partly known.

    Takes the place of fairlearn's `ErrorRateParity`. See `SoftParity` for the parameters.

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> moment = fp.SoftErrorRateParity()
    >>> moment.load_data([[0], [1], [2], [3]], [0, 0, 1, 1], group_proba=[0.2, 0.8, 0.4, 0.6])
    >>> moment.gamma(lambda X: [0, 1, 1, 0])["+"].round(2).to_dict()
    {('all', 0): -0.2, ('all', 1): 0.2}
    """

    notion = NOTIONS["error_rate_parity"]
