"""What a CPU can show of the GPU path: half precision, read-backs, compiling and fixed shapes."""

import importlib
from types import SimpleNamespace

import gpu_check
import pytest
import torch
import trials
from every_script import ARGUMENTS, train
from run_folders import metrics
from safetensors.torch import load_file
from support import ROOT, call, fails, run_forked, succeeds
from torch._dynamo.utils import counters
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import models.vits.model
from training.losses import GanLosses
from training.recipes import recipe_kind
from utils.config import flatten, load_config
from utils.errors import UserError
from utils.run import steps
from utils.run.hardware import accelerator as hardware

COMPILED = [script for script in ARGUMENTS if script != "train_aligner"]
# The Gaussian aligner has no layer to run in half precision, and draws noise for its padding.
SCRIPT_OPTIONS = {"train_aligner": ["model.method=attention", "optimizer_params={parts: {}}"]}


def figures(folder, prefix):
    """The figures whose names start with `prefix`, from the first record that has any."""
    records = metrics(folder)
    record = next(record for record in records if prefix in "".join(record))
    return {name: value for name, value in record.items() if name.startswith(prefix)}


@pytest.mark.parametrize("script", ARGUMENTS)
def test_half_precision_trains_with_losses_in_float32(script, corpus, tmp_path, monkeypatch):
    module = importlib.import_module(script)
    compute_losses = module.compute_losses
    accelerator_class = hardware.Accelerator
    output_types = set()
    options = "max_steps=2", "max_bad_steps=2", *SCRIPT_OPTIONS.get(script, [])
    succeeds(train(script, corpus, tmp_path / "float32", *options))

    def as_on_a_gpu(**options):
        accelerator = accelerator_class(**options)
        if accelerator.mixed_precision == "fp16":  # so high a scale that the first steps overflow
            accelerator.scaler = torch.amp.GradScaler("cpu", 2.0**30, backoff_factor=2.0**-24)
            accelerator.native_amp = True
        return accelerator

    def note_type(_module, _inputs, output):
        output_types.add(getattr(output, "dtype", None))

    def watched(*args, **kwargs):
        with torch.nn.modules.module.register_module_forward_hook(note_type):
            losses = compute_losses(*args, **kwargs)
        named = losses.named() if isinstance(losses, GanLosses) else losses
        assert {loss.dtype for loss in named.values()} == {torch.float32}
        return losses

    monkeypatch.setattr(hardware, "Accelerator", as_on_a_gpu)
    monkeypatch.setattr(module, "compute_losses", watched)
    for precision, dtype in {"bf16": torch.bfloat16, "fp16": torch.float16}.items():
        monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", precision)
        folder = tmp_path / precision
        assert f"precision {precision}" in succeeds(train(script, corpus, folder, *options))
        assert dtype in output_types
        expected = figures(tmp_path / "float32", "val/")
        assert figures(folder, "val/") == pytest.approx(expected, rel=0.1, abs=0.02)
        last = metrics(folder)[-1]
        assert last["step"] == 2
        assert (last["train/skipped_steps"] > 0) == (precision == "fp16")


@pytest.mark.parametrize("script", COMPILED)
def test_a_step_reads_back_one_flag_and_no_more(script, corpus, tmp_path, monkeypatch):
    search = models.vits.model.search_alignment
    iterate = steps.Steps.__iter__
    reads = []

    class Methods(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("cpu", "numpy", "tolist", "__array__"):
                reads.append(function.__name__)
            return function(*args, **kwargs or {})

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
            by_numbers = operator == torch.ops.aten.index.Tensor and all(
                index is None or index.dtype == torch.int64 for index in args[1]
            )
            if waits & set(operator.tags) and not by_numbers:
                reads.append(str(operator))
            return operator(*args, **kwargs or {})

    def unwatched_search(*arguments):  # a GPU has the kernel instead
        reads_before = len(reads)
        path = search(*arguments)
        del reads[reads_before:]
        return path

    def watched_steps(self):
        for batches in iterate(self):
            if self.number == 2:
                with Methods(), Operators():
                    yield batches
            else:
                yield batches

    monkeypatch.setattr(models.vits.model, "search_alignment", unwatched_search)
    monkeypatch.setattr(steps.Steps, "__iter__", watched_steps)
    options = "max_steps=4", "log_every=4", "optimizer_params.max_grad_norm=5"
    succeeds(train(script, corpus, tmp_path, *options))
    assert reads == ["aten._local_scalar_dense.default"]


@pytest.fixture
def compiler(monkeypatch):
    """Tracing alone, since generating code takes minutes. A graph break is an error."""
    monkeypatch.setenv("ACCELERATE_DYNAMO_BACKEND", "eager")
    monkeypatch.setenv("ACCELERATE_DYNAMO_USE_FULLGRAPH", "true")
    counters.clear()
    yield counters["stats"]
    torch.compiler.reset()


@pytest.mark.parametrize("script", ["train_vits", "train_acoustic", "train_speechlm"])
def test_many_shapes_compile_to_a_few_whole_graphs(script, compiler, corpus, tmp_path, monkeypatch):
    shapes = set()
    count = steps.Steps.count

    def counted(self, update):
        shapes.add(tuple(self.batches[0].ids))
        count(self, update)

    monkeypatch.setattr(steps.Steps, "count", counted)
    options = ["max_steps=10", "batch_size=2", "validate_every=null", "save_every=10"]
    options += ["dataset_params={fixed_shapes: false, val_fraction: 0, group_by_length: false}"]
    assert "compiled" in succeeds(train(script, corpus, tmp_path, *options))
    assert len(shapes) > 6
    assert 1 <= compiler["unique_graphs"] <= 4
    assert not any("_orig_mod" in key for key in load_file(tmp_path / "model/model.safetensors"))


def test_a_compiled_gan_takes_the_steps_of_a_plain_one(compiler, corpus, tmp_path, monkeypatch):
    """The backward passes are traced too. The discriminator has two of them."""
    for backend in ("aot_eager", "no"):
        monkeypatch.setenv("ACCELERATE_DYNAMO_BACKEND", backend)
        succeeds(train("train_vocoder", corpus, tmp_path / backend, "max_steps=3"))
    assert compiler["unique_graphs"] == 2
    compiled = metrics(tmp_path / "aot_eager")[-1]
    plain = metrics(tmp_path / "no")[-1]
    for name in ("val/mel", "train/grad_norm_generator", "train/grad_norm_discriminator"):
        assert compiled[name] == pytest.approx(plain[name], rel=1e-3)


def test_what_cannot_be_compiled_is_said(compiler, corpus, tmp_path, monkeypatch):
    assert "runs without" in succeeds(train("train_aligner", corpus, tmp_path / "a", "max_steps=1"))
    assert not compiler["unique_graphs"]
    assert "attention: rows" in fails(train("train_speechlm", corpus, tmp_path, "attention=rows"))
    monkeypatch.setenv("ACCELERATE_DYNAMO_MODE", "reduce-overhead")
    refused = train("train_vits", corpus, tmp_path, "gradient_accumulation_steps=2")
    assert "CUDA graph" in refused.stderr


@pytest.mark.parametrize("script", ["train_aligner", "train_acoustic", "train_speechlm"])
def test_padding_to_fixed_shapes_changes_no_loss(script, corpus, tmp_path):
    """VITS draws noise for its padding too, and test_vits.py shows that none of it gets out."""
    for fixed in ("true", "false"):
        options = "max_steps=1", "batch_size=9", f"dataset_params.fixed_shapes={fixed}"
        succeeds(train(script, corpus, tmp_path / fixed, *options, *SCRIPT_OPTIONS.get(script, [])))
    fixed, tight = tmp_path / "true", tmp_path / "false"
    assert figures(fixed, "train/grad") == pytest.approx(figures(tight, "train/grad"), rel=1e-3)
    share = "perf/padding_share"
    assert figures(fixed, share)[share] > figures(tight, share)[share]


def test_bf16_is_refused_on_a_gpu_that_only_emulates_it(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Tesla T4")
    with pytest.raises(UserError, match=r"Tesla T4 only emulates bf16.*fp16"):
        hardware._tune_for_cuda(SimpleNamespace(mixed_precision="bf16", device="cuda"), True)


def test_cudnn_times_no_kernels_for_the_changing_shapes_of_validation(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with hardware.evaluating(torch.nn.Linear(1, 1), seed=0):
        assert not torch.backends.cudnn.benchmark
    assert torch.backends.cudnn.benchmark


def test_the_check_for_a_gpu_runs_without_one_only_if_told_to(tmp_path):
    check = "benchmarks/gpu_check.py", "--recipe=aligner", "--precision=no", "--no-race"
    assert "finds no GPU" in call(gpu_check.main, *check[1:]).stderr
    lines = run_forked(*check, "--cpu", TMPDIR=str(tmp_path)).splitlines()
    row = next(line for line in lines if line.startswith("aligner"))
    assert row.split()[3:] == ["0", "0.000"]  # no CUDA graph, and no drift


@pytest.mark.parametrize("recipe", gpu_check.RECIPES)
def test_the_check_can_begin_every_stage_of_a_recipe_at_once(recipe, tmp_path):
    schema = importlib.import_module(f"train_{recipe_kind(recipe)}").Recipe
    overrides = trials.offline_settings(recipe, tmp_path)
    keys = flatten(load_config(schema, ROOT / f"Configs/{recipe}.yml", overrides).model_dump())
    assert {keys[key] for key in keys if key.endswith("start_step")} == {0}
