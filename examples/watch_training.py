"""Count and draw the regions of a PyTorch model while it learns a disc."""

import torch

import exactnn

model = torch.nn.Sequential(torch.nn.Linear(2, 24), torch.nn.ReLU(), torch.nn.Linear(24, 2))
for step, points in enumerate(2 * torch.rand(601, 256, 2) - 1):
    model.zero_grad()
    torch.nn.functional.cross_entropy(model(points), (points.norm(dim=1) < 0.7).long()).backward()
    torch.optim.SGD(model.parameters(), lr=0.5).step()
    if step % 300 == 0:
        print(step, exactnn.regions(exactnn.load(model), (-1, 1)).count)
        exactnn.plot(exactnn.load(model), (-1, 1)).save(f"step-{step}.png")
