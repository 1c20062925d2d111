"""Explain an image classifier from Hugging Face. Needs `pip install timm scikit-learn`."""

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.datasets import load_sample_image

import bayeshap as bs

network = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
mean, std = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))


@torch.inference_mode()
def logits(images):
    """From uint8 (m, height, width, 3) to (m, 1000)."""
    return network(((torch.from_numpy(images) / 255 - mean) / std).permute(0, 3, 1, 2))


photo = np.array(Image.fromarray(load_sample_image("china.jpg")).resize((240, 160)))
likeliest = int(logits(photo[None]).argmax())
print("Class:", timm.data.ImageNetInfo().index_to_description(likeliest))

result = bs.explain_image(logits, photo, grid=(4, 6), fill="blur", output=likeliest, budget=300)
print(result.top(5))
result.plot.image().figure.savefig("image.png", dpi=150)
