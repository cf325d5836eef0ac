"""Tiny checkpoints of the real classes, with seeded random weights, and settings that shrink a recipe."""

import numpy as np

from trimodal.corpora.synthetic import transcript
from trimodal.encoders.text.symptoms import statements
from trimodal.recipe.recipe import Recipe

QUICK = {"evidence.permutations": 0, "evidence.bootstrap": 100}
_TINY = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def save_hubert(folder):
    import torch
    from transformers import HubertConfig, HubertModel

    torch.manual_seed(0)
    convolutions = {"conv_dim": [32] * 3, "conv_kernel": [40, 4, 4], "conv_stride": [20, 4, 4]}
    positions = {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
    config = HubertConfig(**_TINY, **convolutions, **positions, feat_extract_norm="layer", initializer_range=0.1)
    HubertModel(config).save_pretrained(folder)
    return str(folder)


def save_whisper(folder, architecture="WhisperForConditionalGeneration", **settings):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    halves = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.WhisperConfig(**halves | settings, d_model=32, init_std=0.1)
    network = getattr(transformers, architecture)(config).requires_grad_(False)
    for parameter in network.parameters():
        parameter += 0.1 * torch.randn_like(parameter)  # norms and biases start as ones and zeros, which hide errors
    network.save_pretrained(folder)
    return str(folder)


def save_bert(folder):
    """Its vocabulary is that of the synthetic transcripts and the statements of symptoms."""
    import torch
    from tokenizers import BertWordPieceTokenizer
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    said = transcript(np.random.default_rng(0), 0, 300).decode().lower().replace(",", "")
    said += " " + " ".join(" ".join(sides["present"] + sides["absent"]) for sides in statements().values()).lower()
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(said.replace(".", "").split()))]
    backend = BertWordPieceTokenizer({word: number for number, word in enumerate(words)})._tokenizer
    tokens = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
    PreTrainedTokenizerFast(tokenizer_object=backend, **tokens).save_pretrained(folder)
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(words), initializer_range=0.1, **_TINY)).save_pretrained(folder)
    return str(folder)


def save_vit(folder):
    import torch
    from transformers import ViTConfig, ViTImageProcessor, ViTModel

    torch.manual_seed(0)
    ViTModel(ViTConfig(image_size=32, patch_size=8, initializer_range=0.1, **_TINY)).save_pretrained(folder)
    ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return str(folder)


def save_all(folder):
    """The folder of a stand-in for each kind of pretrained encoder."""
    from tests.support.eeg_checkpoints import save_cbramod, save_labram

    save_cbramod(folder / "cbramod", layers=1)
    save_labram(folder / "labram", layers=1)
    vit, bert = save_vit(folder / "vit"), save_bert(folder / "bert")
    return {
        "cbramod": str(folder / "cbramod"),
        "labram": str(folder / "labram"),
        "hubert": save_hubert(folder / "hubert"),
        "whisper": save_whisper(folder / "whisper"),
        "bert": bert,
        "symptoms": bert,
        "eeg_spectrogram": vit,
        "speech_spectrogram": vit,
    }


def smaller_networks(recipe, epochs, width=16):
    """Overrides that keep each network's layers, but narrow them and train them briefly."""
    tables, overrides = Recipe.load(recipe).resolved(), {}
    for group in ("heads", "fusion"):
        for name, table in tables[group].items():
            if "epochs" not in table:
                continue
            overrides |= {f"{group}.{name}.epochs": epochs, f"{group}.{name}.learning_rate": 0.01}
            stacks = {"": table, "item_encoder.": table["item_encoder"] or {}}
            for prefix, stack in stacks.items():
                for key in {"conv", "recurrent", "dense"} & set(stack):
                    overrides[f"{group}.{name}.{prefix}{key}"] = [width] * len(stack[key])
    return overrides
