# A small language model that learns to read from an hour of speech, on two CPU cores.
# It needs `pip install ".[speechlm]"`, and downloads nothing.
# See docs/other-models.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 4}  # for the demo only; a plain 45 is enough for an hour of speech
max_steps: 8000         # the learning rate's decay ends here
batch_seconds: 16       # a batch has as many tokens as this much speech has codes
pretrained_model: null  # one of our speech language models to start from
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

adapt_codec: true       # with a pretrained_model, its codec takes the voice of your corpus
lora:
  rank: null            # 16, say, adapts a pretrained_model with LoRA; then lower lr to 1.5e-3

text:
  language: null        # an espeak-ng code such as de; null is the pretrained model's, or en-us
  phonemizer: null      # null is the pretrained model's, or espeak; characters reads letters
dataset_params:
  loudness: -23         # in LUFS, for every clip, so that the voice does not learn how takes differ
clip_variants: 9        # each clip also trains at so many other tempos, so none is learnt by heart

log_every: 100          # steps between records of the losses
validate_every: 500     # steps between validations
save_every: 2000        # steps between checkpoints
validation_samples: 1   # held-out clips that the model reads at each save
phrases:                # these are spoken at each save
  - Is it going to rain today?

sampling:
  temperature: 0.3      # more varies the voice, and is less clear

model:
  interleaved: true     # each phone is named, and gets its duration, right before its frames
  architecture: lfm2    # its short convolutions learn sooner than attention does, and cost less
  sizes:                # any keys of its config in transformers
    hidden_size: 128
    intermediate_size: 256
    block_auto_adjust_ff_dim: false
    num_hidden_layers: 6
    layer_types: [conv, conv, full_attention, conv, conv, full_attention]
    conv_L_cache: 5     # the convolutions' width
    num_attention_heads: 2
    tie_word_embeddings: true
  codec:
    name: source_filter # is fitted to the corpus, and needs no vocoder
    codebooks: 2        # one for the timbre, and one for the pitch; more are harder to learn
    codebook_size: 512
    decoder_steps: 2500
pack: false             # a convolution would reach from one packed row into the next

optimizer_params:
  method: muon
  lr: 4.0e-3
  betas: [0.9, 0.95]
  eps: 1.0e-8
  weight_decay: 0.1
  max_grad_norm: 1
  warmup_steps: 30
  epoch_decay: 1
  decay_start: 2000     # from this step, the learning rate falls along a cosine,
  decay_steps: 6000     # for this many steps,
  decay_to: 0.02        # to this share of lr
