# HiFi-GAN V2, the smallest of the three. It needs a GPU.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # any corpus, a folder of audio, or one recording
max_minutes: {demo: 2}  # limits only the demo; write a plain number to limit any run
max_steps: null         # the run also ends after this many steps; null is no limit
batch_size: 4           # segments in a batch, for each process; published with 16
pretrained_model: null  # a vocoder to start from, which brings its own sizes
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

segment_frames: 32      # the length of a training segment, in mel frames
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
  hifigan:
    channels: 128
    upsample_rates: [8, 8, 2, 2]  # their product must equal audio.hop_length
    upsample_kernels: [16, 16, 4, 4]
    resblock_type: 1
    resblock_kernels: [3, 7, 11]
    resblock_dilations: [[1, 3, 5], [1, 3, 5], [1, 3, 5]]

optimizer_params:
  lr: 2.0e-4
  epoch_decay: 1
  decay_steps: 2500000  # the learning rate falls linearly for this many steps,
  decay_to: 0.05        # to this share of lr
discriminator_optimizer_params:
  lr: 2.0e-4
  epoch_decay: 1
  decay_steps: 2500000
  decay_to: 0.05
