"""Networks and losses: a sub-package per family, over shared layers."""
