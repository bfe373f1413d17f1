# A new speaker for a trained acoustic model, from minutes of speech and under 2% of its weights.
# docs/acoustic.md describes it. Hardware and precision come from `accelerate config`.

# The three lines to change for a real run:
pretrained_model: runs/acoustic_small-demo  # the base; acoustic_small.yml writes this one
train_data: demo   # your corpus: a folder, a list file, or several of them in [brackets]
max_minutes: {demo: 2}  # only the demo has a limit, unless you write a plain number

val_data: null     # null holds out a few training clips
log_dir: null      # null is runs/<recipe>-<corpus name>; a run found there is continued
resume_from: null  # an earlier checkpoint to go back to, such as step_200
load_only_params: true

epochs: null       # the first limit reached ends the run
max_steps: 400     # where optimizer_params' decay ends

batch_size: null   # clips per process and batch
batch_seconds: 16  # seconds of padded audio per batch, used when batch_size is null
batch_by_speaker: false  # true fills each batch from one speaker
gradient_accumulation_steps: 1
max_bad_steps: 5   # this many non-finite updates in a row stop the run

seed: 1234
log_every: 50      # intervals are in steps
validate_every: 200  # with plots and audio; null never validates
save_every: 200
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

model:  # the base brings its sizes and its audio section, but not these
  encoder: {dropout: 0.1}
  decoder: {dropout: 0}
  predictors: {dropout: 0.2}
  prosody: {dropout: 0.2}
  postnet: {dropout: 0.1}

adapter:
  # Or convolution, mixture, lora, prefix, tiny_attention or hypernetwork. With null and no
  # train_only, the whole model is fine-tuned; lower optimizer_params.lr to 1.0e-3 for that.
  method: bottleneck
  parts: [encoder, predictors, decoder]
  channels: 10    # the width, the rank, or the prefix's length
  experts: 4      # of a mixture, or that a hypernetwork blends
  capacity: 1     # a mixture's mean number of experts for each frame
  train_only: []  # also train the base's tensors whose names contain one of these

loss_weights: {mel: 1, postnet: 1, pitch: 1, energy: 1, duration: 1, ctc: 1, binarisation: 1, prosody: 1}
loss_starts: {mel: 0, postnet: 0, pitch: 0, energy: 0, duration: 0, ctc: 0, binarisation: 0, prosody: 0}
binarisation_ramp: 1  # steps over which that weight rises
duration_weights: {phones: 1, words: 0, sentence: 1}

optimizer_params:  # AdamW
  lr: 1.0e-2
  betas: [0.9, 0.98]
  eps: 1.0e-9
  weight_decay: 0
  max_grad_norm: 1
  warmup_steps: 20
  inverse_sqrt: false  # true lets the rate fall with the step's root after the warm-up
  drop_steps: []       # at each of these, the rate is multiplied
  drop_to: 0.3         # by this
  decay_start: 100     # from here,
  decay_steps: 300     # over so many steps, the rate falls in a line
  decay_to: 0.02       # to this share
  epoch_decay: 1
  start_step: 0
  parts: {}
  freeze: []
