from support import ROOT

from train_aligner import Recipe
from training import durations
from utils.config import load_config


def test_the_fitted_aligner_follows_the_aligners_recipe():
    config = load_config(Recipe, ROOT / "Configs/aligner.yml")
    optimizer = config.optimizer_params
    steps = optimizer.cycle_steps
    assert config.batch_seconds == durations.BATCH_SECONDS
    assert optimizer.lr == durations.PEAK_RATE
    assert config.guidance_steps / steps == durations.GUIDED_SHARE
    assert optimizer.parts["states"].start_step / steps == durations.SHARE_WITHOUT_STATES
