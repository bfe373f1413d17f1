# A narrow MelGAN, for a CPU.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # any corpus, a folder of audio, or one recording
max_minutes: {demo: 1}  # for the demo only; a plain 20 is enough on two CPU cores
max_steps: null         # the run also ends after this many steps; null is no limit
batch_size: 4           # segments in a batch, for each process
pretrained_model: null  # a vocoder to start from, which brings its own sizes
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

segment_frames: 24      # the length of a training segment, in mel frames
log_every: 100          # steps between records of the losses
validate_every: 2000    # steps between validations
save_every: 1000        # steps between checkpoints
validation_samples: 1   # clips that are copied and plotted at each validation
dataset_params:
  group_by_length: false  # all segments are equally long

audio:                  # HiFi-GAN's mel definition; a model and its vocoder must share one
  f_max: 8000
  mel_convention: hifigan

model:
  melgan:
    channels: 192

discriminator:
  periods: []
  scales: 1
  scale_design: melgan
  resolutions: [1024]   # the FFT size of one that reads spectrograms, and so learns far sooner
  channels: 64
adversarial_start: 3030 # from this step, the generator learns from the discriminator

loss_weights:
  mel: 2
  stft: 1
  adversarial: 0.2
  features: 0.2

optimizer_params:
  method: muon
  lr: 3.0e-3
  max_grad_norm: 1
  warmup_steps: 30
  epoch_decay: 1
  decay_start: 3000     # from this step, the learning rate falls linearly,
  decay_steps: 3300     # for this many steps,
  decay_to: 0.05        # to this share of lr
discriminator_optimizer_params:
  lr: 1.0e-3
  max_grad_norm: 1
  epoch_decay: 1
  start_step: 3000      # the discriminator is not run before this step
