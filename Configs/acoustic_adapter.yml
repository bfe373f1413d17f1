# Adds a speaker to a trained acoustic model from minutes of speech. That model stays unchanged.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 2}  # limits only the demo; write a plain number to limit any run
max_steps: 400          # the learning rate's decay ends here
batch_seconds: 16       # seconds of audio in a batch

# The acoustic model to adapt. acoustic_small.yml writes this one.
pretrained_model: runs/acoustic_small-demo

log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued
textgrids: null         # a folder of TextGrids to take the durations from
vocoder: null           # voices the validation samples; null is Griffin-Lim
aligner_steps: 600      # without TextGrids, an aligner trains first for this many steps

adapter:
  # Or convolution, mixture, lora, prefix, tiny_attention or hypernetwork. With null, the whole
  # model is fine-tuned; lower optimizer_params.lr to 1.0e-3 for that.
  method: bottleneck
  channels: 10          # the adapter's width, its rank, or the prefix's length

log_every: 50           # steps between records of the losses
validate_every: 200     # steps between validations
save_every: 200         # steps between checkpoints
dataset_params:
  loudness: -23         # in LUFS, for every clip, so that the voice does not learn how takes differ

model:                  # pretrained_model brings its sizes and its mels, but not its dropout
  encoder: {dropout: 0.1}
  decoder: {dropout: 0}
  predictors: {dropout: 0.2}
  postnet: {dropout: 0.1}

optimizer_params:
  lr: 1.0e-2
  betas: [0.9, 0.98]
  weight_decay: 0
  max_grad_norm: 1
  warmup_steps: 20
  epoch_decay: 1
  decay_start: 100      # from this step, the learning rate falls linearly,
  decay_steps: 300      # for this many steps,
  decay_to: 0.02        # to this share of lr
