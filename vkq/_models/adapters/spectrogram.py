"""Whisper's spectrogram as a program: the preprocessor of ExecuTorch's speech runner."""

from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram

_DECADES = 8.0  # of power below the greatest, at which Whisper's spectrogram has its floor


class _Spectrogram(torch.nn.Module):
    window: Tensor
    filters: Tensor

    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self._length, self._hop = extractor.n_samples, extractor.hop_length
        self.register_buffer("window", torch.hann_window(extractor.n_fft))
        self.register_buffer("filters", torch.tensor(extractor.mel_filters.T).float().contiguous())

    def forward(self, samples: Tensor) -> Tensor:
        padded = torch.cat([samples, torch.zeros(self._length)])[: self._length]
        frames = padded.stft(len(self.window), self._hop, window=self.window, return_complex=True)
        power = torch.view_as_real(frames)[:, :-1].square().sum(-1)
        decades = (self.filters @ power).clamp(min=1e-10).log10()
        return (decades.maximum(decades.amax() - _DECADES) / 4 + 1)[None]


def trace_spectrogram(extractor: Any) -> ExportedProgram:
    """Returns a program from the samples of one clip, [n], to the encoder's input."""
    count = {0: Dim("samples", min=2, max=extractor.n_samples)}
    example = torch.zeros(extractor.n_samples // 2)
    return torch.export.export(_Spectrogram(extractor), (example,), dynamic_shapes=(count,))
