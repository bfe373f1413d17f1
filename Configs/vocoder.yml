# The vocoder that learns fastest. It reads the pitch from the mel, and filters pulses and noise.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # any corpus, a folder of audio, or one recording
max_minutes: {demo: 1}  # for the demo only; a plain 20 is enough on two CPU cores
max_steps: null         # the run also ends after this many steps; null is no limit
batch_size: 8           # segments in a batch, for each process
pretrained_model: null  # a vocoder to start from, which brings its own sizes
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

segment_frames: 40      # the length of a training segment, in mel frames
log_every: 100          # steps between records of the losses
validate_every: 2000    # steps between validations
save_every: 1000        # steps between checkpoints
dataset_params:
  group_by_length: false  # all segments are equally long

audio:                  # HiFi-GAN's mel definition; a model and its vocoder must share one
  f_max: 8000
  mel_convention: hifigan

model:
  source_filter:
    channels: 256
    layers: 4

discriminator: {periods: [], scales: 0}  # none: the mel and stft losses are energy distances

loss_weights:
  mel: 2
  stft: 1
  pulse_shape: 2

optimizer_params:
  lr: 3.0e-3
  max_grad_norm: 2
  warmup_steps: 30
  epoch_decay: 1
  decay_start: 2000     # from this step, the learning rate falls linearly,
  decay_steps: 7000     # for this many steps,
  decay_to: 0.03        # to this share of lr
