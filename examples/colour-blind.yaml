description: An image method from a file, against vanilla on Biased-MNIST.
trainer: images
data: biased-mnist
params: {epochs: 2}
sampler: grid
studies:
  vanilla: {params: {method: vanilla}}
  colour-blind:
    params: {method: "colour_blind.py:ColourBlind"}
    space: {strength: [1, 10]}
