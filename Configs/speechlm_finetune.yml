# Teaches a pretrained text model, SmolLM2-135M, to speak.
# It needs `pip install ".[speechlm]"`, and downloads 270 MB.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 2}  # limits only the demo; write a plain number to limit any run
max_steps: 5000         # the learning rate's decay ends here
batch_seconds: 12       # a batch has as many tokens as this much speech has codes

# Any causal language model of transformers, or one of our runs.
pretrained_model: hf://HuggingFaceTB/SmolLM2-135M

log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued
clip_variants: 0        # for less than ten hours, 9 keeps the model from learning clips by heart

lora:
  rank: null            # 16, say, trains only LoRA and the new tokens; then raise lr to 1.0e-3

text:
  language: null        # an espeak-ng code such as de; null is the pretrained model's, or en-us
  phonemizer: null      # null is the pretrained model's, or espeak

log_every: 10           # steps between records of the losses
validate_every: 250     # steps between validations
save_every: 250         # steps between checkpoints
dataset_params:
  loudness: -23         # in LUFS, for every clip, so that the voice does not learn how takes differ
validation_samples: 1   # held-out clips that the model reads at each save
phrases:                # these are spoken at each save
  - Hello there.

sampling:
  temperature: 0.4      # more varies the voice, and is less clear

model:
  interleaved: true     # each phone is named, and gets its duration, right before its frames
  codec:
    name: source_filter # is fitted to the corpus; or name one, such as kyutai/mimi
    codebooks: 3        # two for the timbre, and one for the pitch
    codebook_size: 1024
    decoder_steps: 10000

optimizer_params:
  lr: 3.0e-4
  betas: [0.9, 0.95]
  eps: 1.0e-8
  weight_decay: 0.1
  max_grad_norm: 1
  warmup_steps: 250
  epoch_decay: 1
  decay_start: 250      # from this step, the learning rate falls along a cosine,
  decay_steps: 4750     # for this many steps,
  decay_to: 0.1         # to this share of lr
