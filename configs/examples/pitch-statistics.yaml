# A row for each file, with the statistics of its pitch over the voiced frames alone
audio: {sample_rate: 16000}
stages:
  - pitch: {unvoiced: drop}
  - pool: {mode: [median, mean, std]}
