# A windowed real FFT over overlapping frames, with padding at both ends.
title: Power spectrogram by torch.stft
tags: [fft]
library: torch
inputs:
  audio: {shape: [2, 1000]}
code: |
  import torch


  def model(audio):
      window = torch.hann_window(128, dtype=audio.dtype, device=audio.device)
      spectrum = torch.stft(audio, 128, hop_length=32, window=window, return_complex=True)
      return torch.view_as_real(spectrum).square().sum(dim=-1)
