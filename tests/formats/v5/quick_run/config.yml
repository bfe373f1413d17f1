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
  val_max_clips: 16
  group_by_length: true
  fixed_shapes: null
  loader_workers: null
  cache_dir: null
train_data:
- corpus
val_data: null
log_dir: quick_run
resume_from: null
pretrained_model: run
load_only_params: true
epochs: null
max_steps: 2
max_minutes: null
batch_size: 1
batch_seconds: 9.0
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
  noise: 0.2
  duration_noise: 0.0
  sdp_ratio: 0.2
segment_frames: 8
segments_per_batch: 2
average_steps: 500
lesson:
  sentences: 2
  batch_size: 2
model:
  quick:
    channels: 4
    text_layers: 1
    flow_layers: 2
    decoder_channels: 4
    decoder_layers: 1
    dropout: 0.2
    input_dropout: 0.15
    flow_steps: 2
    text_guidance: 0.4
    max_contrast: 1.2
    base_symbols: 7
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
    channels: 16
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
    resblock_dilations:
    - - 1
style_vectors: null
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
  lr: 0.003
  betas:
  - 0.85
  - 0.99
  eps: 1.0e-09
  weight_decay: 0.05
  max_grad_norm: 2.0
  warmup_steps: 30
  epoch_decay: 1.0
  decay_start: 1000
  decay_steps: 6000
  decay_to: 0.1
  start_step: 0
  parts: {}
  freeze: []
discriminator_optimizer_params:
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
  mel: 2.0
  stft: 1.0
  kl: 1.0
  duration: 0.2
  adversarial: 1.0
  features: 2.0
  duration_adversarial: 1.0
  wavlm_adversarial: 1.0
  wavlm_features: 1.0
  waveform: 1.0
  pulse_shape: 2.0
  flow: 1.0
  alignment: 1.0
  lesson_flow: 1.0
  lesson_duration: 0.2
  lesson_alignment: 1.0
pace_weight: 0.0
adversarial_start: 0
alignment_noise: 1.0
alignment_noise_steps: 300
