# Style-Bert-VITS2 from scratch: styles, three languages and BERT features, at 44.1 kHz.
# It needs `pip install ".[style-bert-vits2]"`, and downloads one BERT of 0.7 GB.
# Style-Bert-VITS2's own program lacks that BERT: to export, use style_bert_vits2_standard.yml.
# See docs/training.md. Keys that are left out have the defaults in docs/reference.md.

train_data: demo        # your corpus: a folder, a list file, or several in [brackets]
max_minutes: {demo: 2}  # limits only the demo; write a plain number to limit any run
max_steps: null         # the run also ends after this many steps; null is no limit
batch_size: 2           # clips in a batch, for each process; raise it on a GPU
pretrained_model: null  # a voice to start from, which brings its own sizes
log_dir: null           # null is runs/<recipe>-<corpus name>; a run found there is continued

text:
  phonemizer: multilingual  # reads Japanese, Mandarin and English
  language: en          # en, ja or zh, for rows that name no language

synthesis:              # how the voice speaks by default
  speed: 1
  noise: 0.6
  duration_noise: 0.8
  sdp_ratio: 0.2        # the stochastic duration predictor's share

keep_models: true       # keeps the weights of every save in models/
dataset_params:
  sub_folders: styles   # in a corpus without a list, sub-folders name styles and not speakers
styles_within_speakers: true  # or the style vectors would decide who speaks

audio:
  sample_rate: 44100    # recordings are resampled to this
  n_fft: 2048
  win_length: 2048
  hop_length: 512       # must equal the product of model.decoder.upsample_rates
  n_mels: 128

model:
  speaker_channels: 256
  lone_speaker_vector: true
  flow_type: transformer
  duration_predictor: both
  inputs:               # what the text encoder reads beside the symbols
    tones: true
    languages: true
    bert:
      zh: google-bert/bert-base-multilingual-cased
      ja: google-bert/bert-base-multilingual-cased
      en: google-bert/bert-base-multilingual-cased
    style: resemblyzer
  text_encoder:
    speaker_layer: 2
  decoder:
    channels: 512
    upsample_rates: [8, 8, 2, 2, 2]
    upsample_kernels: [16, 16, 8, 2, 2]
    resblock_type: 1
    resblock_kernels: [3, 7, 11]
    resblock_dilations: [[1, 3, 5], [1, 3, 5], [1, 3, 5]]
duration_discriminator:
  kind: conv
alignment_noise: 0.01   # lets the alignment search explore at first

# epoch_decay multiplies the learning rate after each epoch.
optimizer_params: {lr: 2.0e-4, epoch_decay: 0.99995}
discriminator_optimizer_params: {lr: 2.0e-4, epoch_decay: 0.99995}
duration_discriminator_optimizer_params: {lr: 2.0e-4, epoch_decay: 0.99995}
wavlm_discriminator_optimizer_params: {lr: 2.0e-4, epoch_decay: 0.99995}
