# Parallel WaveGAN. It needs a GPU. The discriminator joins after 100,000 steps.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # any corpus, a folder of audio, or one recording
max_minutes: {demo: 2}  # limits only the demo; write a plain number to limit any run
max_steps: null         # the run also ends after this many steps; null is no limit
batch_size: 2           # segments in a batch, for each process; published with 6
pretrained_model: null  # a vocoder to start from, which brings its own sizes
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

segment_frames: 100     # the length of a training segment, in mel frames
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
  parallel_wavegan:
    channels: 64
    layers: 30

discriminator:
  periods: []
  scales: 0
  dilated_layers: 9

loss_weights:
  mel: 0
  stft: 1
  adversarial: 4
  features: 0

optimizer_params:
  lr: 1.0e-4
  betas: [0.9, 0.999]
  weight_decay: 0
  max_grad_norm: 10
  warmup_steps: 100
  epoch_decay: 1
  decay_start: 200000   # from this step, the learning rate falls linearly,
  decay_steps: 200000   # for this many steps,
  decay_to: 0.25        # to this share of lr
discriminator_optimizer_params:
  lr: 5.0e-5
  betas: [0.9, 0.999]
  weight_decay: 0
  max_grad_norm: 1
  warmup_steps: 100
  epoch_decay: 1
  decay_start: 200000
  decay_steps: 200000
  decay_to: 0.25
  start_step: 100000    # the discriminator is not run before this step
