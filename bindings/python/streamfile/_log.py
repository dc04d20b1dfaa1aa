"""Passes the library's log lines on to the logger "streamfile"."""

import logging

logger = logging.getLogger("streamfile")

_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}


def write(
    level: str, app: str, subscription: str, message: str, error: BaseException | None = None
) -> None:
    """Logs one line. The log record gets the attributes `app` and `subscription`."""
    source = subscription or app
    logger.log(
        _LEVELS[level],
        f"{source}: {message}" if source else message,
        exc_info=error,
        extra={"app": app, "subscription": subscription},
    )
