"""The one exception."""


class Error(Exception):
    """`code` is one of the protocol's, or `outcome_unknown` for a write that may have happened.

    Where `final` is false, a subscription has only stalled: iterate on, and its rows come back once its query works again.
    """

    def __init__(self, code: str, message: str, final: bool = True) -> None:
        super().__init__(code, message, final)
        self.code, self.message, self.final = code, message, final

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"
