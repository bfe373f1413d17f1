# The vocoder that learns fastest: it reads the pitch from the mel, and filters pulses and noise.
# docs/vocoders.md explains it. docs/configuration.md has the keys that are left at their defaults.

# The two lines to change for a real run:
train_data: demo   # any corpus, or just a folder of audio
max_minutes: {demo: 1}  # 20 is enough on two CPU cores; only the demo has a limit

val_data: null     # null holds out a few training clips
teacher_mels: null # a folder of an acoustic model's <id>.npy, to train on in place of real mels
log_dir: null      # null is runs/<recipe>-<corpus name>; a run found there is continued
pretrained_model: null  # a vocoder to start from; its sizes replace those below
max_steps: null

batch_size: 8      # segments per process and batch
segment_frames: 40

log_every: 100     # intervals are in steps
validate_every: 2000
save_every: 1000

audio:  # the mel definition, which has to be the acoustic model's; this is HiFi-GAN's
  sample_rate: 22050
  n_fft: 1024
  win_length: 1024
  hop_length: 256
  n_mels: 80
  f_min: 0
  f_max: 8000
  mel_convention: hifigan

dataset_params:
  group_by_length: false  # segments are all equally long

model:
  source_filter:
    channels: 256
    layers: 4
    pitch_channels: 128
    pitch_layers: 3

discriminator: {periods: [], scales: 0}  # none: the mel and stft losses are energy distances

loss_weights:
  mel: 2
  stft: 1
  waveform: 1
  pulse_shape: 2
  pitch: 1

optimizer_params:  # AdamW
  lr: 3.0e-3
  max_grad_norm: 2
  warmup_steps: 30
  epoch_decay: 1
  decay_start: 2000  # from this step, the rate falls in a line,
  decay_steps: 7000  # for this many steps,
  decay_to: 0.03     # to this share of lr
