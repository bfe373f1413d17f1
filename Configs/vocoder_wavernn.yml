# WaveRNN, which generates one sample after another. It has the published widths, and needs a GPU.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # any corpus, a folder of audio, or one recording
max_minutes: {demo: 2}  # limits only the demo; write a plain number to limit any run
max_steps: null         # the run also ends after this many steps; null is no limit
batch_size: 16          # segments in a batch, for each process; published with 256
pretrained_model: null  # a vocoder to start from, which brings its own sizes
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

segment_frames: 5       # the length of a training segment, in mel frames
log_every: 10           # steps between records of the losses
validate_every: 1000    # steps between validations
save_every: 1000        # steps between checkpoints
validation_samples: 1   # clips that are copied and plotted at each validation
dataset_params:
  group_by_length: false  # all segments are equally long

audio:                  # HiFi-GAN's mel definition; a model and its vocoder must share one
  f_max: 8000
  mel_convention: hifigan

model:
  wavernn:
    envelope: true      # the mel's own spectrum shapes what the network draws; the paper has none
    preemphasis: 0      # the envelope leaves no tilt to take out
    multi_band: true
    upsample_rates: [8, 8]  # their product, times four bands, must equal audio.hop_length
    output: logistic_mixture  # or bits, or gaussian

optimizer_params:
  lr: 1.0e-4
  betas: [0.9, 0.999]
  weight_decay: 0
  max_grad_norm: 4
  warmup_steps: 100
  epoch_decay: 1
  decay_start: 200000   # from this step, the learning rate falls linearly,
  decay_steps: 400000   # for this many steps,
  decay_to: 0.125       # to this share of lr
