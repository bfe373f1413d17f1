"""The corpus, the loaders and the network of an aligner's run."""

from functools import partial

from data.batches.loaders import Loaders
from data.batches.phones import PhoneDataset, collate_phones, load_phone_corpus
from models.aligners.building import AlignerModel, build_aligner
from training.aligner.settings import AlignerRunSettings
from training.setup import Setup
from training.validation import ValidationScores
from utils.run.folder import Run


def set_up(run: Run[AlignerRunSettings]) -> Setup[AlignerModel]:
    corpus = load_phone_corpus(run)
    card = corpus.card(run.config.model)
    dataset = partial(PhoneDataset, corpus.symbols, run.config.audio)
    return Setup(
        model=build_aligner(card),
        card=card,
        loaders=Loaders(corpus, run.accelerator, dataset, collate_phones),
        clip_digests=corpus.identity(),
        scores=ValidationScores(corpus),
    )
