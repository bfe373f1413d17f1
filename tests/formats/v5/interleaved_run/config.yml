audio:
  sample_rate: 22050
  n_fft: 1024
  win_length: 1024
  hop_length: 256
  n_mels: 80
  f_min: 0.0
  f_max: 8000.0
  mel_convention: hifigan
text:
  phonemizer: characters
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
- corpus/manifest.jsonl
val_data: null
log_dir: interleaved_run
resume_from: null
pretrained_model: null
load_only_params: true
epochs: null
max_steps: 2
max_minutes: null
batch_size: null
batch_seconds: 16.0
gradient_accumulation_steps: 1
max_bad_steps: 5
seed: 1234
log_every: 100
validate_every: null
save_every: 2000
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
  architecture: lfm2
  sizes:
    hidden_size: 8
    intermediate_size: 8
    block_auto_adjust_ff_dim: false
    num_hidden_layers: 2
    layer_types:
    - conv
    - full_attention
    conv_L_cache: 5
    num_attention_heads: 2
    tie_word_embeddings: true
  codec:
    name: source_filter
    script: null
    codebooks: 2
    codebook_size: 4
    stacked_frames: 2
    decoder_channels: 4
    decoder_steps: 2
  interleaved: true
lora:
  rank: null
  alpha: 32.0
  dropout: 0.0
  targets: []
optimizer_params:
  method: muon
  lr: 0.004
  betas:
  - 0.9
  - 0.95
  eps: 1.0e-08
  weight_decay: 0.1
  max_grad_norm: 1.0
  warmup_steps: 0
  epoch_decay: 1.0
  decay_start: 2000
  decay_steps: 6000
  decay_to: 0.02
  start_step: 0
  parts: {}
  freeze: []
sampling:
  temperature: 0.3
  top_k: 50
  top_p: 1.0
  repetition_penalty: 1.0
  max_seconds: null
  max_characters: null
sources: {}
adapt_codec: true
clip_variants: 1
aligner_steps: 10
max_row_tokens: 4096
pack: false
attention: null
gradient_checkpointing: false
vocoder: null
phrases: []
loss_weights:
  loss: 1.0
health_figures: false
