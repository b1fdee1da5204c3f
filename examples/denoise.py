"""Denoise a 512 x 512 picture with a grid MRF and loopy belief propagation. It needs Pillow."""

import sys
import time

import numpy as np
from PIL import Image, ImageDraw

import pgm

SIDE, NOISE, SMOOTHNESS = 512, 0.2, 1.6

canvas = Image.new("1", (SIDE, SIDE))
pen = ImageDraw.Draw(canvas)
pen.ellipse((30, 30, 482, 482), outline=1, width=28)
pen.text((SIDE / 2, SIDE / 2 - 20), "pgm", fill=1, anchor="mm", font_size=170, stroke_width=5)
clean = np.array(canvas)
noisy = clean ^ (np.random.default_rng(0).random(clean.shape) < NOISE)

start = time.perf_counter()
pixels, mrf = np.arange(SIDE * SIDE).reshape(SIDE, SIDE), pgm.MRF()
mrf.add_factors(pixels.reshape(-1, 1), np.where(noisy.reshape(-1, 1) == [0, 1], 1 - NOISE, NOISE))
for one, other in [(pixels[:, :-1], pixels[:, 1:]), (pixels[:-1], pixels[1:])]:
    mrf.add_factors(
        np.column_stack([one.ravel(), other.ravel()]), SMOOTHNESS * np.eye(2), in_logs=True
    )
engine = pgm.LoopyBP(mrf, tolerance=1e-3)
restored = np.reshape([marginal.values[1] for marginal in engine.marginals().values()], clean.shape)

print(f"{mrf} {engine.report} in {time.perf_counter() - start:.1f} s")
print(
    f"wrong pixels: {(noisy != clean).mean():.1%}; after denoising: "
    f"{((restored > 0.5) != clean).mean():.2%}"
)
picture = Image.fromarray(np.uint8(255 * np.hstack([clean, noisy, restored])))
picture.save("denoised.png")
print("denoised.png has the clean picture, the noisy one, and each pixel's posterior")
if sys.stdout.isatty():
    picture.show()
