"""The errors and the warning that the package raises."""


class InputError(ValueError):
    """The caller's data or options cannot be used; the message names the cause."""


class MissingExtraError(InputError):
    """A feature needs an optional dependency that is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)

    def __str__(self) -> str:
        feature, extra = self.args
        return f'{feature} needs the "{extra}" extra: run pip install ".[{extra}]" in a clone of sinkhorn-cpd'


class RegistrationWarning(UserWarning):
    """A registration ended with a verdict other than "good"."""


class LossWarning(UserWarning):
    """A file was written without something that its format cannot hold."""
