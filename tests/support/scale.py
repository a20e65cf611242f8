import os

SOAK = bool(os.environ.get("KEYRANGE_SOAK"))


def rounds(quick, soak):
    return soak if SOAK else quick
