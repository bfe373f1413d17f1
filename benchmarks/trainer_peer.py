"""Trains one of our speech language models with transformers' Trainer, in padded batches."""

from pathlib import Path
from typing import Any

import click
import transformers
from common import ROOT  # noqa: F401

from data.speechlm.token_files import TokenFile


class PrintEpoch(transformers.TrainerCallback):
    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        print(f"| epoch {round(state.epoch)} |", flush=True)


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("tokens", type=click.Path(path_type=Path))
@click.option("--batch-size", type=int, required=True)
@click.option("--grouped", is_flag=True)
def main(model: Path, tokens: Path, batch_size: int, grouped: bool) -> None:
    """Train with Trainer's defaults: fused AdamW, clipping, and PyTorch's fused attention."""
    file = TokenFile(tokens, list)
    rows = []
    for number, prompt_length in enumerate(file.prompt_lengths):
        ids = file[number].tolist()
        rows.append({"input_ids": ids, "labels": [-100] * prompt_length + ids[prompt_length:]})
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    tokenizer.pad_token = tokenizer.eos_token
    arguments = transformers.TrainingArguments(
        str(model.with_name("trainer")),
        per_device_train_batch_size=batch_size,
        num_train_epochs=1000,
        train_sampling_strategy="group_by_length" if grouped else "random",
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=True,
    )
    transformers.Trainer(
        transformers.AutoModelForCausalLM.from_pretrained(model),
        arguments,
        data_collator=transformers.DataCollatorForSeq2Seq(tokenizer),
        train_dataset=rows,
        callbacks=[PrintEpoch()],
    ).train()


if __name__ == "__main__":
    main()
