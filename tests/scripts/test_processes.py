"""Every script on two processes and on two machines, with the faults that only they can have."""

import os
import shutil
from collections import Counter

import pytest
from every_script import ARGUMENTS, job, notes_of, program, train
from forks import ON_CPU, Fork, rank_environments, run_on_two_forks, two_processes
from run_folders import metrics, same_at_step
from support import fails, run_forked, succeeds

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs gloo on the loopback interface")

# Six clips to train on, and four for the two processes to share in validation.
OPTIONS = ["max_steps=5", "batch_size=1", "validate_every=100", "keep_checkpoints=9"]
OPTIONS += ["dataset_params={val_fraction: 0.99, val_max_clips: 4}"]


def two_machines(jobs, tmp_path):
    """Each machine's exit code and output. They have a cache each, and share the run folder."""
    launch = *two_processes(), "--num_machines=2", "--same_network"
    environments = rank_environments(*([*launch, f"--machine_rank={rank}"] for rank in (0, 1)))
    for rank, variables in enumerate(environments):
        variables["VOXLOOP_CACHE"] = str(tmp_path / f"cache{rank}")
    command = program(jobs)
    with Fork(*command, **environments[0]) as first, Fork(*command, **environments[1]) as second:
        return [first.wait(240), second.wait(240)], [first.output, second.output]


def test_every_script_shares_its_work_resumes_exactly_and_survives_a_nan(corpus, tmp_path):
    jobs = []
    for script in ARGUMENTS:
        runs = tmp_path / script
        options = [*OPTIONS, f"dataset_params.cache_dir={runs}"]
        earlier = f"resume_from={runs / 'whole/checkpoints/step_2'}"
        jobs.append(job(script, corpus, runs / "whole", *options))
        jobs.append(job(script, corpus, runs / "resumed", *options, earlier))
        jobs.append(job(script, corpus, runs / "nan", *options, fault="nan"))
    # Only the launcher is a fork. Two forks would share the seed that orders their sets.
    output = run_forked(*two_processes(), *program(jobs), **ON_CPU)
    assert "Grad strides" not in output
    assert output.count("Skipped an update after step 2") == len(ARGUMENTS)

    for script in ARGUMENTS:
        runs = tmp_path / script
        first, second = notes_of(runs / "whole")
        assert first["weights"] == second["weights"], script
        assert len(first["train"]) == len(second["train"]) == 5, script
        assert first["computed"] >= 10, script
        assert second["computed"] == 0, script
        epoch = [clip for rank in (first, second) for step in rank["train"][:3] for clip in step]
        validated = Counter(first["val"] + second["val"])
        assert sorted([*epoch, *validated]) == [f"clip{number}" for number in range(10)], script
        records = metrics(runs / "whole")
        validations = sum(any(name.startswith("val/") for name in record) for record in records)
        assert set(validated.values()) == {validations}, script
        assert len(second["val"]) == 2 * validations, script

        assert len(notes_of(runs / "resumed")[0]["train"]) == 3, script
        assert same_at_step(5, runs / "whole", runs / "resumed"), script

        first, second = notes_of(runs / "nan")
        assert first["weights"] == second["weights"], script
        assert metrics(runs / "nan")[-1]["train/skipped_steps"] == 1, script

        shutil.copytree(runs / "whole/checkpoints/step_5", runs / "alone/checkpoints/step_5")
        output = succeeds(train(script, corpus, runs / "alone", *OPTIONS, "max_steps=6"))
        assert "had 2 processes" in output
        assert [record["step"] for record in metrics(runs / "alone")] == [6]


def test_accumulating_processes_resume_exactly_and_one_may_have_nothing_to_validate(
    corpus, tmp_path
):
    options = ["gradient_accumulation_steps=2", "discriminator.norm=spectral", "save_every=1"]
    earlier = f"resume_from={tmp_path / 'whole/checkpoints/step_3'}"
    whole = job("train_vits", corpus, tmp_path / "whole", "epochs=2", *options)
    resumed = job("train_vits", corpus, tmp_path / "resumed", "epochs=2", *options, earlier)
    output = run_on_two_forks(*program([whole, resumed]))
    assert output.count("2 processes") == 2  # once for each run

    ranks = notes_of(tmp_path / "whole")
    assert ranks[0]["weights"] == ranks[1]["weights"]
    assert len(ranks[0]["train"]) == len(ranks[1]["train"]) == 4  # steps, of two batches each
    first_epoch = [clip for rank in ranks for step in rank["train"][:2] for clip in step]
    validated = ranks[0]["val"] + ranks[1]["val"]
    assert len(validated) == 2  # one clip, at the start and at the end
    assert sorted([*first_epoch, validated[0]]) == [f"clip{number}" for number in range(10)]
    assert same_at_step(4, tmp_path / "whole", tmp_path / "resumed")


def test_two_machines_train_alike_and_one_ends_plainly_when_the_other_dies(corpus, tmp_path):
    options = [*OPTIONS, "save_every=100", "gradient_accumulation_steps=2"]
    options += ["dataset_params.val_max_clips=2"]
    whole = job("train_vits", corpus, tmp_path / "whole", *options, "discriminator.norm=spectral")
    failing = job("train_vits", corpus, tmp_path / "failing", *options, fault="death")
    codes, outputs = two_machines([whole, failing], tmp_path)

    first, second = notes_of(tmp_path / "whole")
    assert first["weights"] == second["weights"], outputs
    assert first["computed"] == second["computed"] > 0
    assert not set(first["train"][0]) & set(second["train"][0])

    assert all(codes)
    assert "another has ended" in outputs[0]
    assert "by peer" not in outputs[0]
    assert "failed after step 2, which is saved" in outputs[0]
    assert "step_2" in succeeds(train("train_vits", corpus, tmp_path / "failing", *options))


def test_a_launch_of_independent_copies_is_refused(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    for script in ARGUMENTS:
        assert "ACCELERATE_USE_CPU=true" in fails(train(script, corpus, tmp_path, "max_steps=1"))
