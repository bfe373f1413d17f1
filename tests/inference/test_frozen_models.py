from inference.frozen_models import frozen_model


def test_a_loaded_model_takes_no_kernels_from_the_hub(bert):
    assert not frozen_model(str(bert), "bert").train().use_kernels
