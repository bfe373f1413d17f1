audio:
  sample_rate: 22050
  n_fft: 1024
  win_length: 1024
  hop_length: 256
  n_mels: 16
  f_min: 0.0
  f_max: 8000.0
  mel_convention: hifigan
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
  val_max_clips: 64
  group_by_length: true
  loader_workers: null
  cache_dir: null
train_data:
- corpus
val_data: null
log_dir: acoustic_run
resume_from: null
pretrained_model: null
load_only_params: true
epochs: null
max_steps: 2
max_minutes: null
batch_size: 2
batch_seconds: 16.0
gradient_accumulation_steps: 1
max_bad_steps: 5
seed: 1234
log_every: 1
validate_every: null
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
  block_type: convnext
  channels: 8
  attention:
    heads: 2
    window: 8
    summaries: 3
    hashes: 2
  encoder:
    layers: 2
    inner_channels: 16
    kernel: 3
    dropout: 0.0
  decoder:
    layers: 2
    inner_channels: 16
    kernel: 3
    dropout: 0.0
  learn_alignment: false
  predictors:
    channels: 8
    dropout: 0.0
    gradient_scale: 0.1
  pitch: frame
  energy: phoneme
  harmonics: true
  prosody:
    method: null
    channels: 96
    components: 20
    style_tokens: 32
    phone_channels: 4
    dropout: 0.2
  postnet:
    layers: 2
    channels: 8
    dropout: 0.0
  speaker_encoder: null
adapter:
  method: null
  parts:
  - encoder
  - predictors
  - decoder
  channels: 16
  experts: 4
  capacity: 1.0
  train_only: []
optimizer_params:
  lr: 0.003
  betas:
  - 0.9
  - 0.98
  eps: 1.0e-09
  weight_decay: 0.05
  max_grad_norm: 1.0
  warmup_steps: 0
  epoch_decay: 1.0
  decay_start: 800
  decay_steps: 3200
  decay_to: 0.02
  start_step: 0
  parts: {}
  freeze: []
  inverse_sqrt: false
  drop_steps: []
  drop_to: 0.3
textgrids: null
aligner_steps: 10
hard_alignment_start: 0
batch_by_speaker: false
vocoder: null
write_teacher_mels: null
loss_weights:
  mel: 1.0
  postnet: 1.0
  pitch: 1.0
  energy: 1.0
  duration: 1.0
  ctc: 1.0
  binarisation: 1.0
  prosody: 1.0
loss_starts:
  mel: 0
  postnet: 0
  pitch: 0
  energy: 0
  duration: 0
  ctc: 0
  binarisation: 0
  prosody: 0
duration_weights:
  phones: 1.0
  words: 0.0
  sentence: 1.0
binarisation_ramp: 1
