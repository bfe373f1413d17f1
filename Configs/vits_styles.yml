# Teaches a published voice the styles of your recordings, such as emotions.
# It needs `pip install ".[style-bert-vits2]"`.
# See docs/training.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 5}  # for the demo only; a plain 60 is enough for the styles to differ
max_steps: null         # the run also ends after this many steps; null is no limit
batch_size: 4           # clips in a batch, for each process; raise it on a GPU

# Choose a voice in your language, whose pitch reaches as high and as low as your styles do.
pretrained_model: hf://rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx

log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

text:
  language: null        # an espeak-ng code such as de; null is the pretrained model's, or en-us

synthesis:              # how the voice speaks by default
  speed: 1
  noise: 0.4            # a briefly trained voice is clearer with less than the usual 0.667 and 0.8
  duration_noise: 0.4

log_every: 25           # steps between records of the losses
save_every: 250         # steps between checkpoints
dataset_params:
  val_max_clips: 16     # the most clips to hold out for validation
  sub_folders: styles   # in a corpus without a list, sub-folders name styles and not speakers
styles_within_speakers: true  # or the style vectors would decide who speaks

segment_frames: 24      # the length of the pieces of audio that the decoder trains on
model:                  # its sizes come from pretrained_model
  inputs:
    style: resemblyzer  # the encoder that gives each clip its style vector
  duration_dropout: 0.1
  text_encoder:
    dropout: 0
discriminator:          # a light one, unless pretrained_model brings its own
  resolutions: [512, 2048]  # spectrogram discriminators learn faster than those on the waveform
  periods: [2, 3, 5]
  channels: 128

loss_weights:
  mel: 30
  stft: 15
  kl: 0.25              # more would pull the new speaker's latent frames back to the old speaker's
pace_weight: 5          # without it the voice speaks too fast

# Training goes in stages. The decoder waits for the discriminator, because on spectral losses
# alone it answers pitches that it has never made with a buzz at the frame rate.
optimizer_params:
  lr: 5.0e-4
  warmup_steps: 15
  decay_start: 600      # from this step, the learning rate falls linearly,
  decay_steps: 600      # for this many steps,
  decay_to: 0.3         # to this share of lr
  parts:
    inputs: {lr_scale: 2}
    posterior_encoder: {lr_scale: 0.3}
    durations: {start_step: 100, lr_scale: 0.3}
    text_encoder: {start_step: 100, lr_scale: 0.2}  # the style passes through it
    decoder: {start_step: 600, lr_scale: 0.2}
discriminator_optimizer_params:
  lr: 5.0e-4
  start_step: 300       # the discriminator learns alone at first
adversarial_start: 350  # from this step, the generator learns from it
