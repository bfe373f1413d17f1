# A small language model that learns speech tokens from scratch, and needs no download.
# docs/speechlm.md describes it. Hardware and precision come from `accelerate config`.

# The two lines to change for a real run:
train_data: demo   # your corpus: a folder, a list file, or several of them in [brackets]
max_minutes: {demo: 2}  # only the demo has a limit, unless you write a plain number

# Each corpus is a source, named after its folder or file. Unless this says otherwise, it is
# transcribed speech, read once in an epoch:
sources: {}        # such as {talks: {kind: untranscribed, weight: 0.5}, books: {kind: text}}

val_data: null     # null holds out a few rows of each source
log_dir: null      # null is runs/<recipe>-<corpus name>; a run found there is continued
resume_from: null  # an earlier checkpoint to go back to, such as step_2000
pretrained_model: null  # a speech or text language model to start from, in place of the one below
load_only_params: true  # false takes the optimiser state of one of our checkpoints too

epochs: null       # the first limit reached ends the run
max_steps: 2000    # where optimizer_params' decay ends

batch_size: null   # rows per process and batch
batch_seconds: 12  # or else as many tokens as so many seconds of speech have
gradient_accumulation_steps: 1
max_bad_steps: 5   # this many non-finite updates in a row stop the run
max_row_tokens: 4096  # longer transcribed clips are named and left out; other rows are divided
pack: true         # false pads, for a model that cannot keep packed rows apart
attention: null    # null attends row by row where it can; or sdpa, or eager
gradient_checkpointing: false  # true saves memory, and costs a second forward pass

seed: 1234
log_every: 20      # intervals are in steps
validate_every: 500  # null never validates
save_every: 500    # with the samples
keep_checkpoints: 3
keep_models: false
progress_bar: true
trackers: []       # such as [wandb], beside TensorBoard
health_figures: false  # true logs the sizes of parameters and gradients at each validation
validation_samples: 1  # clips that are continued from their middle at each save
phrases:           # and what is spoken then
  - Hello there.
  - Is it going to rain today?
  - She sells sea shells by the shore.
vocoder: null      # for the mel codec's samples and scores; null is Griffin-Lim

scoring:
  scores: []       # such as [word_error, similarity], at each validation
  clips: 16
  recogniser: null
best_by: loss      # or a score
patience: null     # stop after this many validations without a new best

repo_id: null      # a Hugging Face repository, as owner/name, to back the run up to
backup:
  private: true
  corpus: false    # true sends the recordings too

text:  # null is the pretrained model's, or else espeak and en-us
  phonemizer: null
  language: null
  other_languages: null  # those that a row may choose instead, such as [de, fr]
  dictionary: null  # a file of word|pronunciation lines
  merge_n: null

sampling:  # how the model speaks unless told otherwise
  temperature: 0.8
  top_k: 50
  top_p: 1
  repetition_penalty: 1
  max_characters: null  # spoken at once; null is those of the longest transcript
  max_seconds: null     # the cap on each such piece; null is 1.5 times the longest clip

audio:  # as in every vocoder recipe; a pretrained codec needs its own sample_rate
  sample_rate: 22050
  n_fft: 1024
  win_length: 1024
  hop_length: 256
  n_mels: 80
  f_min: 0
  f_max: 8000
  mel_convention: hifigan

dataset_params:
  columns: null       # null detects them; or name them, as in [audio, text, speaker]
  separator: null     # null detects it
  encoding: null      # null is UTF-8, or what a byte-order mark says
  sub_folders: speakers
  max_seconds: 30     # longer clips are named and left out
  trim_silence: false
  loudness: null      # a level in LUFS, such as -23, to bring every clip to
  val_fraction: 0.02
  val_max_clips: 64
  group_by_length: true  # for rows that are not packed
  fixed_shapes: null     # null pads to a few sizes on a GPU, or when compiled
  loader_workers: null   # null is 0 on a CPU and up to 8 beside a GPU
  cache_dir: null        # null is ~/.cache/voxloop

model:
  architecture: llama  # a model type of transformers, or a model whose config to take
  sizes:               # any keys of that config
    hidden_size: 256
    intermediate_size: 768
    num_hidden_layers: 4
    num_attention_heads: 4
    tie_word_embeddings: true
  codec:
    name: mel           # fitted to the corpus; or such as facebook/encodec_24khz or kyutai/mimi
    codebooks: 3        # tokens to a frame
    codebook_size: 512   # this and the next are the mel codec's
    stacked_frames: 2   # mel frames to one of its frames

lora:
  rank: null       # a number adapts a pretrained_model, and leaves its own weights alone
  alpha: 32
  dropout: 0
  targets: []      # such as [q_proj, v_proj]; none is every linear layer but the head

optimizer_params:  # AdamW
  lr: 2.0e-3
  betas: [0.9, 0.95]
  eps: 1.0e-8
  weight_decay: 0.1
  max_grad_norm: 1
  warmup_steps: 100
  decay_start: 100   # from here,
  decay_steps: 1900  # over so many steps, the rate falls along a cosine
  decay_to: 0.1      # to this share
  epoch_decay: 1
  start_step: 0
  parts: {}
  freeze: []
