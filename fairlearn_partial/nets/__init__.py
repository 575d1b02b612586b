"""Networks, trained with skorch. They need the `torch` extra."""

try:
    import skorch  # noqa: F401
except ImportError as error:
    raise ImportError(
        "The networks need torch and skorch. Install the `torch` extra of fairlearn_partial: run "
        '`pip install ".[torch]"` in its folder, or `pip install torch skorch accelerate`.'
    ) from error
