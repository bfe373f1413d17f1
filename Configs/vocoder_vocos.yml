# Vocos at its published size. It needs a GPU.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # any corpus, a folder of audio, or one recording
max_minutes: {demo: 2}  # limits only the demo; write a plain number to limit any run
max_steps: null         # the run also ends after this many steps; null is no limit
batch_size: 4           # segments in a batch, for each process; published with 16
pretrained_model: null  # a vocoder to start from, which brings its own sizes
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

segment_frames: 64      # the length of a training segment, in mel frames
log_every: 10           # steps between records of the losses
validate_every: 1000    # steps between validations
save_every: 1000        # steps between checkpoints
dataset_params:
  group_by_length: false  # all segments are equally long

audio:                  # HiFi-GAN's mel definition; a model and its vocoder must share one
  f_max: 8000
  mel_convention: hifigan

model:
  vocos:
    mel_prior: false    # true starts from the mel's own magnitudes, and learns much faster

discriminator:
  scales: 0
  resolutions: [512, 1024, 2048]  # FFT sizes
adversarial_criterion: hinge

loss_weights:
  adversarial: 0.2
  features: 0.2

optimizer_params:
  lr: 5.0e-4
  betas: [0.8, 0.9]
  epoch_decay: 1
  decay_steps: 1000000  # the learning rate falls linearly for this many steps,
  decay_to: 0.01        # to this share of lr
discriminator_optimizer_params:
  lr: 5.0e-4
  betas: [0.8, 0.9]
  epoch_decay: 1
  decay_steps: 1000000
  decay_to: 0.01
