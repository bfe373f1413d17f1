# A small text-to-mel model that learns to speak from scratch in a quarter of an hour on a CPU.
# docs/acoustic.md describes it. Hardware and precision come from `accelerate config`.

# The two lines to change for a real run:
train_data: demo   # your corpus: a folder, a list file, or several of them in [brackets]
max_minutes: {demo: 2}  # only the demo has a limit, unless you write a plain number

val_data: null     # null holds out a few training clips
log_dir: null      # null is runs/<recipe>-<corpus name>; a run found there is continued
resume_from: null  # an earlier checkpoint to go back to, such as step_2000
pretrained_model: null  # an acoustic model to start from; its sizes replace those below
load_only_params: true  # false takes its optimiser state too

epochs: null       # the first limit reached ends the run
max_steps: 4000    # where optimizer_params' decay ends

batch_size: null   # clips per process and batch
batch_seconds: 16  # seconds of padded audio per batch, used when batch_size is null
batch_by_speaker: false  # true fills each batch from one speaker
gradient_accumulation_steps: 1
max_bad_steps: 5   # this many non-finite updates in a row stop the run

seed: 1234
log_every: 50      # intervals are in steps
validate_every: 1000  # with plots and audio; null never validates
save_every: 1000
keep_checkpoints: 3
keep_models: false
progress_bar: true
trackers: []       # such as [wandb], beside TensorBoard
validation_samples: 2  # clips spoken and plotted
vocoder: null      # for those samples and the scores; null is Griffin-Lim
write_teacher_mels: null  # a folder that gets the mels for a vocoder's teacher_mels at the end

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

synthesis:  # how the model speaks unless told otherwise
  speed: null
  noise: null      # for the mixture model of prosody

audio:  # as in every vocoder recipe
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
  group_by_length: true  # false shuffles plainly, and computes more padding
  fixed_shapes: null     # null pads to a few sizes on a GPU, or when compiled
  loader_workers: null   # null is 0 on a CPU and up to 8 beside a GPU
  cache_dir: null        # null is ~/.cache/voxloop

# Durations come from the first of these that applies.
textgrids: null     # a folder of them, from align.py or Montreal Forced Aligner
hard_alignment_start: 0  # with model.learn_alignment: until then, frames blend their tokens
aligner_steps: 600  # otherwise, of an aligner that is fitted before training

model:
  block_type: convnext  # or transformer, transformer_fs2, conformer, fastformer, lstransformer, reformer
  channels: 192
  attention: {heads: 2, window: 128, summaries: 32, hashes: 4}
  encoder: {layers: 4, inner_channels: 576, kernel: 5, dropout: 0.2}
  decoder: {layers: 4, inner_channels: 576, kernel: 7, dropout: 0}
  learn_alignment: false
  predictors: {channels: 96, dropout: 0.2, gradient_scale: 0.1}
  pitch: frame     # or phoneme, or cwt
  energy: phoneme  # or frame
  harmonics: true  # hands the decoder the ripple of its pitch
  prosody:
    method: null   # or mixture, or reference
    channels: 96
    components: 20
    style_tokens: 32
    phone_channels: 4
    blur: 0.5      # the share of those vectors that training hides, and the noise on the rest
    dropout: 0.2
  postnet: {layers: 0, channels: 192, dropout: 0.1}
  speaker_encoder: null  # null is a table; or resemblyzer, or a WeSpeaker .onnx file

adapter:  # see acoustic_adapter.yml
  method: null
  parts: [encoder, predictors, decoder]
  channels: 16
  experts: 4
  capacity: 1
  train_only: []

loss_weights: {mel: 1, postnet: 1, pitch: 1, energy: 1, duration: 1, ctc: 1, binarisation: 1, prosody: 1}
loss_starts: {mel: 0, postnet: 0, pitch: 0, energy: 0, duration: 0, ctc: 0, binarisation: 0, prosody: 0}
binarisation_ramp: 1  # steps over which that weight rises
duration_weights: {phones: 1, words: 0, sentence: 1}

optimizer_params:  # AdamW
  lr: 3.0e-3
  betas: [0.9, 0.98]
  eps: 1.0e-9
  weight_decay: 0.05
  max_grad_norm: 1
  warmup_steps: 100
  inverse_sqrt: false  # true lets the rate fall with the step's root after the warm-up
  drop_steps: []       # at each of these, the rate is multiplied
  drop_to: 0.3         # by this
  decay_start: 800     # from here,
  decay_steps: 3200    # over so many steps, the rate falls in a line
  decay_to: 0.02       # to this share
  epoch_decay: 1
  start_step: 0
  parts: {}
  freeze: []
