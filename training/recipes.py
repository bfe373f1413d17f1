"""Which script a recipe belongs to."""


def recipe_kind(name: str, otherwise: str = "vits") -> str:
    """The `X` of the `train_X.py` that a recipe of this name is for."""
    kinds = ("vocoder", "aligner", "acoustic", "speechlm")
    return next((kind for kind in kinds if name.startswith(kind)), otherwise)
