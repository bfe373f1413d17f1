audio:
  sample_rate: 22050
  n_fft: 1024
  win_length: 1024
  hop_length: 256
  n_mels: 8
  f_min: 0.0
  f_max: 8000.0
  mel_convention: hifigan
text:
  phonemizer: characters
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
- corpus/manifest.jsonl
val_data: null
log_dir: speechlm_run
resume_from: null
pretrained_model: speechlm_base
load_only_params: true
epochs: null
max_steps: 2
max_minutes: null
batch_size: null
batch_seconds: 12.0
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
  architecture: llama
  sizes:
    hidden_size: 8
    intermediate_size: 8
    num_hidden_layers: 1
    num_attention_heads: 2
    tie_word_embeddings: true
  codec:
    name: mel
    codebooks: 2
    codebook_size: 4
    stacked_frames: 1
lora:
  rank: 1
  alpha: 32.0
  dropout: 0.0
  targets: []
optimizer_params:
  lr: 0.05
  betas:
  - 0.9
  - 0.95
  eps: 1.0e-08
  weight_decay: 0.1
  max_grad_norm: 1.0
  warmup_steps: 0
  epoch_decay: 1.0
  decay_start: 100
  decay_steps: 1900
  decay_to: 0.1
  start_step: 0
  parts: {}
  freeze: []
sampling:
  temperature: 0.8
  top_k: 50
  top_p: 1.0
  repetition_penalty: 1.0
  max_seconds: null
  max_characters: null
sources: {}
max_row_tokens: 4096
pack: true
attention: null
gradient_checkpointing: false
vocoder: null
phrases: []
health_figures: false
