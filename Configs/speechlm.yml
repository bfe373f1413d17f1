# A Llama that learns to speak from scratch, on a GPU. Raise its sizes for more speech.
# It needs `pip install ".[speechlm]"`.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 2}  # limits only the demo; write a plain number to limit any run
max_steps: 20000        # the learning rate's decay ends here
batch_seconds: 32       # a batch has as many tokens as this much speech has codes
pretrained_model: null  # a speech or text language model to start from
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued
clip_variants: 0        # for less than ten hours, 9 keeps the model from learning clips by heart

text:
  language: null        # an espeak-ng code such as de; null is the pretrained model's, or en-us
  phonemizer: null      # null is the pretrained model's, or espeak; characters reads letters
dataset_params:
  loudness: -23         # in LUFS, for every clip, so that the voice does not learn how takes differ

log_every: 20           # steps between records of the losses
validation_samples: 1   # held-out clips that the model reads at each save
phrases:                # these are spoken at each save
  - Hello there.
  - Is it going to rain today?
  - She sells sea shells by the shore.

sampling:
  temperature: 0.4      # more varies the voice, and is less clear

model:
  interleaved: true     # each phone is named, and gets its duration, right before its frames
  architecture: llama   # a model type of transformers, or a model whose config to take
  sizes:                # any keys of that config
    hidden_size: 256
    intermediate_size: 768
    num_hidden_layers: 4
    num_attention_heads: 4
    tie_word_embeddings: true
  codec:
    name: source_filter # is fitted to the corpus; or name one, such as kyutai/mimi
    codebooks: 3        # two for the timbre, and one for the pitch
    codebook_size: 1024
    decoder_steps: 10000

optimizer_params:
  lr: 2.0e-3
  betas: [0.9, 0.95]
  eps: 1.0e-8
  weight_decay: 0.1
  max_grad_norm: 1
  warmup_steps: 100
  epoch_decay: 1
  decay_start: 100      # from this step, the learning rate falls along a cosine,
  decay_steps: 19900    # for this many steps,
  decay_to: 0.1         # to this share of lr
