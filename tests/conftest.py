import gc
import logging
import os
from pathlib import Path

# Two test workers share two cores; this must be set before torch loads.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("VOXLOOP_TEST_GPU", "")
# The tests use the same few shapes again and again, so oneDNN may keep all of its kernels.
os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = os.environ["LRU_CACHE_CAPACITY"] = "4096"
# The tests start dozens of Pythons, which these two make quicker.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["PYTHONPATH"] = str(Path(__file__).with_name("startup"))

import pytest
from hypothesis import settings
from support import reset_accelerate, succeeds, train, write_corpus

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection():
    gc.disable()  # collecting garbage takes a third of the imports' time, and finds next to none


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that the tests import, for seconds
    gc.set_threshold(20_000)
    gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _no_waiting_for_the_disk():
    """Only a power cut could show the difference. `fstat` still refuses a closed file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["VOXLOOP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    # The user's own `accelerate config` must not decide how the tests run.
    os.environ["HF_HUB_CACHE"] = os.environ.get("HF_HUB_CACHE") or str(
        Path(os.environ.get("HF_HOME", Path.home() / ".cache" / "huggingface"), "hub")
    )
    os.environ["HF_HOME"] = str(tmp_path_factory.mktemp("hf"))


@pytest.fixture(autouse=True)
def _fresh_accelerate():
    yield
    reset_accelerate()


@pytest.fixture
def messages():
    """The lines that the project logs during the test."""
    lines = []
    handler = logging.Handler(logging.INFO)
    handler.emit = lambda record: lines.append(record.getMessage())
    logging.getLogger("voxloop").addHandler(handler)
    yield lines
    logging.getLogger("voxloop").removeHandler(handler)


@pytest.fixture(scope="session")
def speech():
    if not os.environ.get("VOXLOOP_SPEECH"):
        pytest.skip("needs real recordings: set VOXLOOP_SPEECH (see CONTRIBUTING.md)")
    return Path(os.environ["VOXLOOP_SPEECH"])


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Ten clips by two speakers. Tests must not change it."""
    return write_corpus(tmp_path_factory.mktemp("corpus"), clips=10, speakers=["ann", "bob"])


@pytest.fixture(scope="session")
def trained(corpus, tmp_path_factory, _own_cache):
    """A finished run of six steps, with checkpoints at 2, 4 and 6. Tests must not change it."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    succeeds(train(corpus, folder, "max_steps=6"))
    return folder


@pytest.fixture(scope="session")
def quick_voice(corpus, tmp_path_factory, _own_cache):
    """A quick voice's finished run of two steps. Tests must not change it."""
    import quick_voices

    folder = tmp_path_factory.mktemp("quick") / "run"
    succeeds(quick_voices.train(corpus, folder, "max_steps=2", "validate_every=null"))
    return folder


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    from sbv2_reference import write_bert

    return write_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def wavlm(tmp_path_factory):
    from stand_ins import write_wavlm

    return write_wavlm(tmp_path_factory.mktemp("wavlm"))


@pytest.fixture(scope="session")
def acoustic(corpus, tmp_path_factory, _own_cache):
    """An acoustic model's finished run of six steps. Tests must not change it."""
    import acoustic_models

    folder = tmp_path_factory.mktemp("acoustic") / "run"
    succeeds(acoustic_models.train(corpus, folder, "max_steps=6"))
    return folder
