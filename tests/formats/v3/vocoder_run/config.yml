audio:
  sample_rate: 22050
  n_fft: 64
  win_length: 64
  hop_length: 16
  n_mels: 8
  f_min: 0.0
  f_max: null
  mel_convention: hifigan
text:
  phonemizer: espeak
  language: en-us
  other_languages: []
  dictionary: {}
  merge_n: false
dataset_params:
  columns: null
  separator: null
  encoding: null
  sub_folders: speakers
  max_seconds: 30.0
  trim_silence: false
  loudness: null
  val_fraction: 0.02
  val_max_clips: 64
  group_by_length: false
  loader_workers: null
  cache_dir: null
train_data:
- corpus
val_data: null
log_dir: vocoder_run
resume_from: null
pretrained_model: null
load_only_params: true
epochs: null
max_steps: 2
max_minutes: null
batch_size: 2
batch_seconds: null
gradient_accumulation_steps: 1
max_bad_steps: 5
seed: 1234
log_every: 1
validate_every: 1000
save_every: 2
keep_checkpoints: 3
keep_models: false
validation_samples: 0
progress_bar: true
repo_id: null
backup:
  private: true
  corpus: false
scoring:
  scores: []
  clips: 16
  recogniser: null
best_by: loss
patience: null
synthesis:
  speed: 1.0
  noise: 0.667
  duration_noise: 0.8
  sdp_ratio: 0.2
model:
  vocos:
    channels: 16
    inner_channels: 16
    layers: 1
    mel_prior: true
  hifigan: null
  melgan: null
  parallel_wavegan: null
  wavegrad: null
  wavernn: null
segment_frames: 8
validation_segments: 1
sample_seconds: 4.0
log_parameters: false
teacher_mels: null
discriminator:
  periods:
  - 2
  scales: 1
  scale_design: hifigan
  resolutions:
  - 32
  dilated_layers: 2
  windows:
  - 32
  channels: 64
  norm: weight
separate_discriminator_batch: false
stft_sizes:
- 64
adversarial_criterion: least_squares
adversarial_start: 0
optimizer_params:
  lr: 0.0015
  betas:
  - 0.8
  - 0.99
  eps: 1.0e-09
  weight_decay: 0.01
  max_grad_norm: 1.0
  warmup_steps: 50
  epoch_decay: 1.0
  decay_start: 2000
  decay_steps: 3500
  decay_to: 0.05
  start_step: 0
  parts: {}
  freeze: []
discriminator_optimizer_params:
  lr: 0.001
  betas:
  - 0.8
  - 0.99
  eps: 1.0e-09
  weight_decay: 0.01
  max_grad_norm: 1.0
  warmup_steps: 0
  epoch_decay: 1.0
  decay_start: 0
  decay_steps: 0
  decay_to: 1.0
  start_step: 0
  parts: {}
  freeze: []
loss_weights:
  mel: 3.0
  stft: 1.0
  subband_stft: 0.0
  phase: 2.0
  adversarial: 0.1
  features: 0.2
