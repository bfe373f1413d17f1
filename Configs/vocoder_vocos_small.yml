# A small Vocos for a CPU, which starts from the mel's own magnitudes.
# The discriminator joins for the last third of 20 minutes on two cores.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # any corpus, a folder of audio, or one recording
max_minutes: {demo: 1}  # for the demo only; a plain 20 is enough on two CPU cores
max_steps: null         # the run also ends after this many steps; null is no limit
batch_size: 5           # segments in a batch, for each process
pretrained_model: null  # a vocoder to start from, which brings its own sizes
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

segment_frames: 48      # the length of a training segment, in mel frames
log_every: 50           # steps between records of the losses
validate_every: 1000    # steps between validations
save_every: 1000        # steps between checkpoints
dataset_params:
  group_by_length: false  # all segments are equally long

audio:                  # HiFi-GAN's mel definition; a model and its vocoder must share one
  f_max: 8000
  mel_convention: hifigan

model:
  vocos:
    channels: 256
    inner_channels: 768
    layers: 6
    mel_prior: true

discriminator:
  periods: [2, 3]
  scales: 0
  resolutions: [512]    # FFT sizes
  channels: 128
adversarial_start: 4550 # from this step, the generator learns from the discriminator

loss_weights:
  mel: 3
  stft: 1
  phase: 2
  adversarial: 0.1
  features: 0.2

optimizer_params:
  lr: 1.5e-3
  max_grad_norm: 1
  warmup_steps: 50
  epoch_decay: 1
  decay_start: 2000     # from this step, the learning rate falls linearly,
  decay_steps: 3500     # for this many steps,
  decay_to: 0.05        # to this share of lr
discriminator_optimizer_params:
  lr: 1.0e-3
  max_grad_norm: 1
  epoch_decay: 1
  start_step: 4500      # the discriminator is not run before this step
