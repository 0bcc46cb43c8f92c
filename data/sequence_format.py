"""The columns of a sequence table that count cycles. `hcci optimize` writes them; `hcci run` plays them."""

HOLD = "hold"
RAMP = "ramp"
MAX_HOLD = 10_000_000
MAX_RAMP = 2000
