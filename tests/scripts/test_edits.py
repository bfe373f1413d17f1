"""Natural edits of a copied script either work, or stop with a message that names the remedy."""

import re
import runpy
import textwrap
from collections import Counter

import pytest
import soundfile
import torch
from every_script import ARGUMENTS
from run_folders import metrics, model_weights, same_at_step, same_tensors
from support import ROOT, call, fails, succeeds

import synthesize
from inference.voice import Voice
from utils.checkpoint_format import section
from utils.model_folder import read_card, read_tensors

MANUAL = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
DIFFS = dict(re.findall(r"(?ms)^## ([^\n]+)\n(?:(?!^## ).)*?```diff\n(.*?)```", MANUAL))

# Lines of train_vits.py to hang edits on.
SET_UP = "    setup = vits.set_up(run)"
NETWORKS = '    networks = {"generator": setup.model, **vits.build_discriminators(config)}'
BEFORE_THE_BLOCK = (
    "    def trial_losses(batch: SpeechBatch | vits.QuickBatch) -> dict[str, Tensor]:"
)
BLOCK = "    with bookkeeping(run, setup, optimizers, trial_losses) as (steps, log, checkpoints):"
COUNT = "            steps.count(update)"
LOSS = '        "duration": output.duration_loss,'
WEIGHT = "    stft: NonNegativeFloat = 0.0"
KEY = "    pace_weight: Factor = 0.0"
IMPORTS = """\
import copy
import random
import numpy
import torch
from models.vits.settings import VitsSettings
from models.vocoders.discriminators import Discriminators
from utils.run.settings import OptimizerSettings
from utils.run.steps import Steps
"""


def patched(source, diff):
    for hunk in diff.split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        old = "".join(line[1:] for line in lines if not line.startswith("+"))
        new = "".join(line[1:] for line in lines if not line.startswith("-"))
        assert source.count(f"\n{old}") == 1, old
        source = source.replace(f"\n{old}", f"\n{new}")
    return source


def added(anchor, code):
    indent = re.match(" *", anchor)[0]
    return "".join(f"+{indent}{line}\n" for line in code.splitlines())


def after(anchor, code):
    """A diff that puts `code` after the line `anchor`, inside the block that it may open."""
    return f" {anchor}\n" + added("    " * anchor.endswith(":") + anchor, code)


def before(anchor, code):
    return added(anchor, code) + f" {anchor}\n"


def instead(anchor, code):
    return f"-{anchor}\n" + added(anchor, code)


class Copy:
    """An edited copy of a script, which trains in this process."""

    def __init__(self, corpus, folder, diffs, script):
        self.corpus, self.folder, self.script = corpus, folder, script
        self.path = folder / "my_train.py"
        source = (ROOT / f"{script}.py").read_text(encoding="utf-8")
        for diff in diffs:
            source = patched(source, diff)
        self.path.write_text(IMPORTS + source, encoding="utf-8")
        self.names = runpy.run_path(str(self.path))

    def launch(self, *overrides, run="run"):
        settings = "max_steps=2", "validate_every=null", *overrides
        arguments = ARGUMENTS[self.script](self.corpus, self.folder / run, *settings)
        return call(self.names["main"], *arguments)

    def train(self, *overrides, run="run"):
        succeeds(self.launch(*overrides, run=run))
        return self.folder / run

    def refusal(self, *overrides):
        error = fails(self.launch(*overrides))
        assert not (self.folder / "run/model").exists()
        return error


@pytest.fixture
def edit(corpus, tmp_path):
    return lambda *diffs, script="train_vits": Copy(corpus, tmp_path, diffs, script)


def training_tensors(run, prefix, step=2):
    return section(prefix, read_tensors(run / f"checkpoints/step_{step}/training.safetensors"))


def test_the_manuals_edits_train_together_resume_exactly_and_speak(edit, tmp_path):
    assert len(DIFFS) == 7
    script = edit(*DIFFS.values())
    settings = "validate_every=2", "mel_loss_is_squared=true", "optimizer_params.max_grad_norm=1"
    whole = script.train(*settings, "max_steps=4", run="whole")
    script.train(*settings)
    continued = script.train(*settings, "max_steps=4")
    assert same_at_step(4, whole, continued)

    last = metrics(whole)[-1]
    assert {"train/level", "val/level", "train/peak", "train/speaker"} <= last.keys()
    assert last["train/grad_norm_classifier"] > 0
    assert last["train/lr_classifier"] == pytest.approx(1e-3)
    assert set(training_tensors(whole, "optimizer/generator/")) == {"SGD"}
    averages = [training_tensors(whole, "tracked/0/", step)["ema"] for step in (2, 4)]
    assert not torch.equal(*averages)
    decoders = [
        read_tensors(whole / f"checkpoints/step_{step}/model.safetensors")["decoder.weight"]
        for step in (2, 4)
    ]
    assert not torch.equal(*decoders)

    speak = whole, "--text", "Hello.", "-o", tmp_path / "hello.wav"
    assert "--edits" in call(synthesize.main, *speak).output
    succeeds(call(synthesize.main, *speak, "--edits", script.path))
    assert soundfile.info(tmp_path / "hello.wav").frames > 1000
    voice = Voice.load(whole, edit=script.names["edit_network"])
    assert torch.equal(voice.model.decoder.weight, decoders[1])

    assert "my_train.py:edit_network edited" in edit().launch(*settings[2:], "max_steps=6").output


@pytest.mark.parametrize("name", ["level", "ssl_features"])
def test_a_weighted_loss_counts_from_the_first_step_whatever_its_name(edit, name):
    script = edit(DIFFS["A new loss"].replace("level", name))
    runs = [
        script.train("max_steps=1", "adversarial_start=9", f"loss_weights.{name}={weight}", run=run)
        for run, weight in (("without", 0), ("with", 1e6))
    ]
    without, weighted = (metrics(run)[0]["train/grad_norm_generator"] for run in runs)
    assert weighted > 2 * without


@pytest.mark.parametrize(
    ("script", "loss"),
    [
        ("train_vits", after(LOSS, '"level": output.audio.std(),')),
        ("train_acoustic", after('        "pitch": output.pitch_losses,', '"level": zeros,')),
        ("train_speechlm", before("    return losses", 'losses["level"] = token_losses.max()')),
    ],
)
def test_a_loss_with_a_misspelt_weight_is_refused(edit, script, loss):
    weight = after("class LossWeights(Weights):", "levle: NonNegativeFloat = 1.0")
    message = edit(loss, weight, script=script).refusal()
    assert "'level' has no weight. Did you mean 'levle'?" in message


def test_an_acoustic_loss_needs_only_its_weight(edit):
    loss = after('        "pitch": output.pitch_losses,', '"level": 1 + zeros,')
    weight = after("class LossWeights(Weights):", "level: NonNegativeFloat = 1000.0")
    run = edit(loss, weight, script="train_acoustic").train("loss_starts.level=1")
    waiting, started = (record["train/total"] for record in metrics(run))
    assert started - waiting == pytest.approx(1000, rel=0.1)


MRD = after(NETWORKS, 'networks["mrd"] = Discriminators([], resolutions=[256], scales=0)')
MRD_KEY = after(KEY, "mrd_optimizer_params: OptimizerSettings = OptimizerSettings()")
MRD_WEIGHT = after(WEIGHT, "mrd_adversarial: NonNegativeFloat = 1.0")


def mrd_losses(teaching='{"mrd_adversarial": adversarial_loss(fake)}'):
    return before(
        "    return losses",
        'if "mrd" in networks:\n'
        '    real, fake = networks["mrd"](generated.real_audio, generated.fake_audio)\n'
        f'    losses.add_discriminator("mrd", discriminator_loss(real, fake), {teaching})',
    )


def test_a_new_discriminator_trains_and_teaches(edit):
    script = edit(MRD, MRD_KEY, MRD_WEIGHT, mrd_losses())
    ignored, taught = (
        metrics(script.train("max_steps=1", f"loss_weights.mrd_adversarial={weight}", run=run))[0]
        for run, weight in (("ignored", 0), ("taught", 1e9))
    )
    assert taught["train/grad_norm_generator"] > 2 * ignored["train/grad_norm_generator"]
    assert taught["train/grad_norm_mrd"] == ignored["train/grad_norm_mrd"] > 0


def test_a_network_listed_before_the_generator_is_not_taken_for_the_model(edit):
    sorting = "networks = dict(sorted(networks.items()))"
    first = before("    optimizers = Optimizers(accelerator)", sorting)
    run = edit(DIFFS["A new network"], first).train()
    assert len(Voice.load(run).speak("Hello.")) > 1000
    assert set(training_tensors(run, "network/classifier/")) == {"weight", "bias"}


def test_an_edited_network_keeps_the_pretrained_weights_of_its_other_parts(edit, trained):
    script = edit(DIFFS["Another decoder"])
    result = script.launch(f"pretrained_model={trained}", "optimizer_params.freeze=flow")
    assert "New decoder" in succeeds(result)
    base, tuned = (section("flow.", model_weights(run)) for run in (trained, script.folder / "run"))
    torch.testing.assert_close(tuned, base, rtol=0, atol=0)
    assert read_card(script.folder / "run/model").edited_by == "my_train.py:edit_network"


def test_a_run_does_not_continue_with_another_optimiser(edit):
    edit().train()
    result = edit(DIFFS["Another optimiser"]).launch("max_steps=4")
    assert "trained with AdamW, and the script now uses SGD" in result.output


def test_the_values_of_a_plain_dict_key_get_types(edit):
    script = edit(after(KEY, "options: dict = {}"), after(SET_UP, "print(config.options)"))
    output = succeeds(script.launch("max_steps=1", "options={on: false, rate: 1e-3, name: a}"))
    assert "{'on': False, 'rate': 0.001, 'name': 'a'}" in output


def test_batch_fields_keep_their_own_lengths(edit):
    fields = """\
setup.add_field("ids", "token", lambda clip: torch.tensor(setup.corpus.tokens(clip)))
setup.add_field("ones", "frame", lambda clip: torch.ones(clip.samples // 256, 2))
setup.add_field("pair", "clip", lambda clip: torch.tensor([clip.seconds, 1.0]))"""
    script = edit(after(SET_UP, fields), before(COUNT, "SEEN.extend(batches)"), SEEN)
    script.train("dataset_params.fixed_shapes=true")
    assert len(script.names["SEEN"]) == 2
    for batch in script.names["SEEN"]:
        assert torch.equal(batch.fields["ids"], batch.tokens)
        assert batch.fields["ones"].shape == (2, batch.spectrogram.shape[2], 2)
        assert torch.equal(batch.fields["ones"][..., 0].sum(1), batch.frame_lengths.float())
        assert batch.fields["pair"].sum(0).tolist() == pytest.approx([batch.seconds, 2])


SEEN = before("class LossWeights(Weights):", "SEEN = []")


def test_a_part_in_eval_mode_stays_so_after_validation(edit):
    freeze = after(SET_UP, "setup.model.text_encoder.eval().requires_grad_(False)")
    modes = "SEEN.append((setup.model.text_encoder.layers.training, setup.model.flow.training))"
    script = edit(freeze, before(COUNT, modes), SEEN)
    script.train("validate_every=1")
    assert Counter(script.names["SEEN"]) == {(False, True): 2}


def test_an_edited_function_is_not_served_from_the_cache(edit):
    field = DIFFS["A new batch field"]
    first = metrics(edit(field).train("max_steps=1", run="first"))[0]
    louder = field.replace("abs(frames).max(1)", "abs(frames).max(1) + 100")
    second = metrics(edit(louder).train("max_steps=1", run="second"))[0]
    assert second["train/peak"] - first["train/peak"] == pytest.approx(100, abs=1)


def editing(code):
    """The diffs that give `code` to `setup.edit`."""
    function = "def edit_network(model, card):\n" + textwrap.indent(code, "    ")
    definition = before("def train(run: Run[Recipe]) -> None:", function)
    return definition, after(SET_UP, "setup.edit(edit_network)")


def with_optimiser(optimiser):
    return instead(ADD, f"{ADD.strip()[:-1]}, {optimiser})")


def test_a_wrapped_part_keeps_its_pretrained_weights(edit, trained):
    wrapping = "model.decoder.input = nn.Sequential(model.decoder.input.requires_grad_(False))"
    run = edit(*editing(wrapping)).train(f"pretrained_model={trained}")
    base, tuned = (model_weights(folder) for folder in (trained, run))
    assert torch.equal(tuned["decoder.input.0.weight"], base["decoder.input.weight"])


def test_the_average_has_the_models_buffers_and_tied_weights_are_saved(edit):
    code = """\
model.decoder.input = nn.Sequential(model.decoder.input, nn.Flatten(0, 1), nn.BatchNorm1d(16))
model.decoder.input.append(nn.Unflatten(0, (2, -1)))
model.twin = model.decoder.output"""
    run = edit(*editing(code)).train("average_steps=5", "max_steps=1")
    weights = model_weights(run)
    assert weights["decoder.input.2.num_batches_tracked"] == 1
    assert torch.equal(weights["twin.weight"], weights["decoder.output.weight"])


def test_other_random_generators_and_optimisers_resume_exactly(edit):
    noisy = '"duration": output.duration_loss * random.gauss() * numpy.random.randn(),'
    script = edit(instead(LOSS, noisy), with_optimiser("torch.optim.Adafactor"))
    whole = script.train("max_steps=3", "validate_every=2", run="whole")
    script.train("max_steps=1", "validate_every=2")
    continued = script.train("max_steps=3", "validate_every=2")
    assert same_tensors(whole / "model/model.safetensors", continued / "model/model.safetensors")


def test_a_continued_optimiser_follows_the_script_and_the_recipe(edit):
    edit(with_optimiser("partial(torch.optim.SGD, momentum=0.9)")).train()
    noting = 'SEEN.extend(optimizers._optimizers["generator"].param_groups)'
    less_momentum = with_optimiser("partial(torch.optim.SGD, momentum=0.1)")
    script = edit(less_momentum, after(COUNT, noting), SEEN)
    script.train("max_steps=3", "optimizer_params.freeze=flow", "resume_from=step_2")
    assert [group["momentum"] for group in script.names["SEEN"]] == [0.1, 0.1]


SWAP = "setup.model.decoder.output = copy.deepcopy(setup.model.decoder.output)"
EMA_UPDATE = (
    "torch._foreach_lerp_(list(ema.values()), list(setup.model.state_dict().values()), 0.1)"
)
LONG_FIELD = 'setup.add_field("f", "frame", lambda c: torch.ones(c.samples // 256 + 1))'
ADD = "        optimizers.add(name, accelerator.prepare(network), setup.optimizer_of(name))"
STEP = "            update = optimizers.step(losses, steps.number, steps.epoch)"
REFUSED = {
    "a discriminator without settings": ([MRD], "mrd_optimizer_params: OptimizerSettings"),
    "a network without a loss": ([MRD, MRD_KEY], "'mrd' has no gradient"),
    "a discriminator that never teaches": ([MRD, MRD_KEY, mrd_losses("{}")], "never teach"),
    "a discriminator that takes another's losses": (
        [MRD, MRD_KEY, mrd_losses('{"adversarial": adversarial_loss(fake)}')],
        "Two losses are named 'adversarial'",
    ),
    "a loss without a gradient": (
        [DIFFS["A new loss"].replace("output.audio.std", "output.audio.detach().std")],
        "'level' has no gradient",
    ),
    "a new buffer of the model": (
        [after(SET_UP, 'setup.model.register_buffer("gain", torch.ones(1))')],
        "changed the model (gain)",
    ),
    "a frozen teacher that is not tracked": (
        [after(BLOCK, "teacher = copy.deepcopy(setup.model.flow).requires_grad_(False)")],
        'checkpoints.track("teacher", teacher)',
    ),
    "a random generator of the script's own": (
        [after(SET_UP, "dice = torch.Generator()"), after(COUNT, "torch.rand(1, generator=dice)")],
        "`dice` changes during training",
    ),
    "a late discriminator without a weight": (
        [MRD, MRD_KEY.replace("()", "(start_step=9)"), mrd_losses()],
        "'mrd_adversarial' has no weight",
    ),
    "a network without an optimiser": (
        [after(SET_UP, "head = accelerator.prepare(nn.Linear(2, 2))")],
        "`head` has parameters that nothing trains",
    ),
    "a network added too late": (
        [after(BLOCK, 'optimizers.add("head", nn.Linear(2, 2), config.optimizer_params)')],
        "Add the head before `with bookkeeping",
    ),
    "a new part of the model": (
        [after(SET_UP, "setup.model.head = nn.Linear(2, 2)")],
        "changed the model (head)",
    ),
    "a part swapped after the optimisers": ([before(BEFORE_THE_BLOCK, SWAP)], "setup.edit("),
    "a part swapped inside the block": ([after(BLOCK, SWAP)], "setup.edit("),
    "a discriminator changed after its optimiser": (
        [before(BEFORE_THE_BLOCK, 'networks["discriminator"].head = nn.Linear(2, 2)')],
        "would never train: head.weight",
    ),
    "another network in the model's place": (
        [after(NETWORKS, 'networks["generator"] = copy.deepcopy(setup.model)')],
        "setup.model is what the run stores",
    ),
    "a subclass of the model's settings": (
        [
            before("class LossWeights(Weights):", "class Sizes(VitsSettings):\n    depth: int = 2"),
            after(KEY, "model: Sizes = Sizes()"),
        ],
        "Add that key to VitsSettings itself, in models.vits.settings",
    ),
    "a field per clip among the extras": (
        [after(SET_UP, 'setup.loaders.train_set._extras = lambda _: {"pair": torch.ones(2)}')],
        "use setup.add_field",
    ),
    "a field with a frame too many": (
        [after(SET_UP, LONG_FIELD)],
        "must have a row for each of the clip's",
    ),
    "an optimiser of the script's own": (
        [
            after(SET_UP, "sgd = torch.optim.SGD(setup.model.parameters(), 0.1)"),
            after(COUNT, "sgd.step()"),
        ],
        "The optimiser `sgd` would be neither stepped nor saved",
    ),
    "an optimiser with a rate of its own": (
        [with_optimiser("partial(torch.optim.SGD, lr=1)")],
        "The recipe sets the parameter groups and the learning rate",
    ),
    "an average copied before the weights are loaded": (
        [after(SET_UP, "ema = copy.deepcopy(setup.model).requires_grad_(False)")],
        "`ema` copies a network before its weights are loaded",
    ),
    "an average that is not tracked": (
        [after(BLOCK, "ema = copy.deepcopy(setup.model)")],
        'checkpoints.track("ema", ema)',
    ),
    "an average in a dict": (
        [after(BLOCK, "ema = copy.deepcopy(setup.model.state_dict())"), after(COUNT, EMA_UPDATE)],
        "`ema` changes during training",
    ),
    "batches before their size is known": (
        [after(SET_UP, "steps = Steps(config, setup.loaders.train, setup.loaders.plan, 1)")],
        "Use the loaders only inside `with bookkeeping",
        "batch_size=null",
        "batch_seconds=auto",
    ),
    "a step that is not counted": ([instead(COUNT, "pass")], "Call steps.count(update)"),
    "a save before the count": ([before(STEP, "checkpoints.save()")], "before checkpoints.save"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_edit_that_would_train_amiss_is_refused(edit, name):
    diffs, remedy, *overrides = REFUSED[name]
    assert remedy in edit(*diffs).refusal(*overrides)
