# A file's integrated loudness in LUFS (ITU-R BS.1770), of its channels together.
# It keeps the file's own sample rate. Silence gives -70.
version: 1
audio: {channels: each}
stages:
  - loudness
