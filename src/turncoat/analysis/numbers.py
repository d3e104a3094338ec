"""Rates and numbers as text, for the verdict and the reports alike."""

import math

MOST_DIGITS = 15
EXACT_DIGITS = 6  # after the first: what single precision holds
SMALLEST_POWER = -4  # below this, an exponent is easier to read than zeros


def percent(rate: float) -> str:
    """Never rounds to none or all."""
    if rate in (0, 1):
        return f"{rate:.0%}"
    gap = min(abs(rate), abs(1 - rate))
    return f"{rate:.{max(1, math.ceil(-math.log10(gap)) - 2)}%}"


def rough_percent(rate: float) -> str:
    return f"{rate:.0%}" if 0.005 < rate < 0.995 else percent(rate)


def number(value: float, resolution: float | None = None, like: float | None = None) -> str:
    """Three significant digits, and as many more as show a difference of `resolution`.

    A resolution of 0 means that the value is exact. With `like`, it gets that number's decimals.
    """
    size = abs(value if like is None else like)
    if size == 0 or not math.isfinite(size):
        return f"{value:z.0f}".replace("-", "−")
    power = math.floor(math.log10(size))
    digits = 3
    if resolution:
        digits = max(digits, min(power + 1 - math.floor(math.log10(resolution)), MOST_DIGITS))
    elif resolution == 0 or power in (2, 3):
        exact = f"{size:.{max(EXACT_DIGITS if resolution == 0 else 0, power + 2)}e}"
        digits = max(digits, len(exact.partition("e")[0].replace(".", "").rstrip("0")))
    if power < SMALLEST_POWER:
        return f"{value:.{digits - 1}e}".replace("-", "−")
    return f"{value:z,.{max(0, digits - 1 - power)}f}".replace("-", "−")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
