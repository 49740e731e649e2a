"""Forecasts two made series with gaps. The loss leaves the gaps out, and no window is lost.

python examples/forecasting.py
"""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import torch
from torch import nn

from typedata import load_schema, typed

Window = load_schema(Path(__file__).parent.parent / "schemas" / "forecasting.yaml")
CONTEXT, HORIZON = 24, 4


def windows(hours=1500, gaps=0.1):
    rng, day = np.random.default_rng(0), np.arange(hours) * 2 * np.pi / 24
    series = np.stack([np.sin(day), 2 + np.cos(2 * day)], 1) + rng.normal(0, 0.05, (hours, 2))
    series[rng.random(series.shape) < gaps] = np.nan
    return [
        {
            "past": series[max(0, now - CONTEXT) : now],
            "future": series[now : now + HORIZON],
            "start": datetime(2024, 1, 1) + timedelta(hours=now),
        }
        for now in range(1, hours - HORIZON)
    ]


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(CONTEXT * 4, 64), nn.ReLU(), nn.Linear(64, HORIZON * 2)
        )

    def forward(self, batch):
        seen = torch.cat([batch.past, batch.past_observed], 2)
        return self.layers(seen.flatten(1)).view(-1, HORIZON, 2)


def loss_of(forecast, batch):
    return (forecast - batch.future)[batch.future_observed].square().mean()


def main(epochs=15):
    torch.manual_seed(0)
    rows, schema = windows(), Window.replace(ragged={"context": {"max_length": 24, "pad_to": 24}})
    train, test = typed(rows[:1200], schema), typed(rows[1200 + CONTEXT + HORIZON :], schema)
    model = Forecaster()
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    loader = train.dataloader(batch_size=64, shuffle=True, seed=0)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            loss_of(model(batch), batch).backward()
            optimizer.step()

    [batch] = test.dataloader(len(test))
    error = loss_of(model(batch), batch).item()
    print(f"mean squared error on later windows: {error:.3f} (the series' variance is 0.5)")
    return error


if __name__ == "__main__":
    main()
