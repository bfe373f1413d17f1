audio:
  sample_rate: 22050
  n_fft: 1024
  win_length: 1024
  hop_length: 256
  n_mels: 80
  f_min: 0.0
  f_max: null
  mel_convention: vits
text:
  phonemizer: letters
  language: en-us
  region: null
  other_languages: []
  dictionary: {}
  merge_n: false
  piper_spelling: true
  raw_tones: []
  reading: 1
dataset_params:
  columns: null
  separator: null
  encoding: null
  sub_folders: speakers
  max_seconds: 30.0
  trim_silence: false
  loudness: null
  leave_out:
  - other_voices
  - cut_off
  val_fraction: 0.02
  val_max_clips: 64
  group_by_length: true
  fixed_shapes: null
  loader_workers: null
  cache_dir: null
train_data:
- corpus
val_data: null
log_dir: muon_run
resume_from: null
pretrained_model: null
load_only_params: true
epochs: null
max_steps: 2
max_minutes: null
batch_size: 1
batch_seconds: null
gradient_accumulation_steps: 1
max_bad_steps: 5
seed: 1234
log_every: 1
validate_every: 500
save_every: 2
keep_checkpoints: 3
keep_models: false
validation_samples: 0
progress_bar: true
trackers: []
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
  quick: null
  hidden_channels: 4
  latent_channels: 2
  speaker_channels: 8
  lone_speaker_vector: false
  posterior_layers: 2
  posterior_input: mel
  flow_type: wavenet
  flow_couplings: 2
  flow_layers: 1
  duration_predictor: stochastic
  duration_dropout: 0.5
  inputs:
    tones: false
    languages: false
    bert: {}
    style: null
  text_encoder:
    layers: 1
    heads: 2
    inner_channels: 16
    kernel_size: 3
    dropout: 0.1
    speaker_layer: null
  decoder:
    channels: 256
    upsample_rates:
    - 8
    - 8
    - 4
    upsample_kernels:
    - 16
    - 16
    - 8
    resblock_type: 2
    resblock_kernels:
    - 3
    - 5
    - 7
    resblock_dilations:
    - - 1
      - 2
    - - 2
      - 6
    - - 3
      - 12
  source_filter:
    channels: 8
    layers: 1
    pitch_channels: 8
    pitch_layers: 1
segment_frames: 8
segments_per_batch: 10
average_steps: 2
lesson:
  sentences: 427
  batch_size: 4
style_vectors: null
styles_within_speakers: false
rebuild:
  sentences: 150
  posterior_layers: 6
  posterior_steps: 400
  duration_steps: 100
  always: false
discriminator: null
duration_discriminator:
  kind: null
  dropout: 0.1
wavlm_discriminator:
  model: null
  channels: 64
optimizer_params:
  method: muon
  lr: 0.0002
  betas:
  - 0.8
  - 0.99
  eps: 1.0e-09
  weight_decay: 0.01
  max_grad_norm: null
  warmup_steps: 0
  epoch_decay: 0.999875
  decay_start: 0
  decay_steps: 0
  decay_to: 1.0
  start_step: 0
  parts: {}
  freeze: []
discriminator_optimizer_params:
  method: adamw
  lr: 0.0002
  betas:
  - 0.8
  - 0.99
  eps: 1.0e-09
  weight_decay: 0.01
  max_grad_norm: null
  warmup_steps: 0
  epoch_decay: 0.999875
  decay_start: 0
  decay_steps: 0
  decay_to: 1.0
  start_step: 0
  parts: {}
  freeze: []
duration_discriminator_optimizer_params:
  method: adamw
  lr: 0.0002
  betas:
  - 0.8
  - 0.99
  eps: 1.0e-09
  weight_decay: 0.01
  max_grad_norm: null
  warmup_steps: 0
  epoch_decay: 0.999875
  decay_start: 0
  decay_steps: 0
  decay_to: 1.0
  start_step: 0
  parts: {}
  freeze: []
wavlm_discriminator_optimizer_params:
  method: adamw
  lr: 0.0002
  betas:
  - 0.8
  - 0.99
  eps: 1.0e-09
  weight_decay: 0.01
  max_grad_norm: null
  warmup_steps: 0
  epoch_decay: 0.999875
  decay_start: 0
  decay_steps: 0
  decay_to: 1.0
  start_step: 0
  parts: {}
  freeze: []
loss_weights:
  mel: 45.0
  stft: 0.0
  kl: 1.0
  duration: 1.0
  adversarial: 1.0
  features: 2.0
  duration_adversarial: 1.0
  wavlm_adversarial: 1.0
  wavlm_features: 1.0
  waveform: 1.0
  pulse_shape: 1.0
  pitch: 1.0
  flow: 1.0
  alignment: 1.0
  lesson_flow: 1.0
  lesson_duration: 0.2
  lesson_alignment: 1.0
pace_weight: 0.0
adversarial_start: 0
alignment_noise: 0.0
alignment_noise_steps: 5000
even_pace_weight: 0.0
