import json
import shutil

import numpy as np
import pytest

from benchmarks.text import centred_cosines
from trimodal.cache.models import ModelRef, fetch
from trimodal.encoders import ENCODERS
from trimodal.errors import UserError
from trimodal.records import Missing, Source

ENGLISH = [
    "No.",
    "I haven't slept well, and Café José's noise doesn't help!",
    "Kids are talking by the door",
    "We went to the sea last June and it was, honestly, the best week I have had in years. " * 6 + "Truly.",
]
CHINESE = [
    "没有",
    "我最近总是睡不好，觉得很累。",
    "苹果此举是为了节约用电量 iPhone",
    "让他们也可以有机会参与体育运动" * 5,
]
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}


@pytest.fixture(scope="module")
def minilm(hub_model):
    return hub_model("sentence-transformers/all-MiniLM-L6-v2")


def plain_states(name, texts):
    """One text at a time through transformers, in float32."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    folder = fetch(ModelRef(str(name))).path
    tokenizer, network = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder).eval()
    with torch.no_grad():
        inputs = [tokenizer(text, return_tensors="pt").items() for text in texts]
        # Token types that are all zero are the default, and DistilBERT takes none.
        return [network(**{name: ids for name, ids in one if ids.any()})[0][0].numpy() for one in inputs]


def vectors(results):
    return np.stack([features.pooled() for features in results])


def stand_in(kind, folder, minilm):
    """A small checkpoint of a real class, with random weights."""
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    torch.manual_seed(0)
    if kind == "xlnet":
        pieces = ["<unk>", "<sep>", "<cls>", "<pad>", "▁", *sorted(set("".join(ENGLISH)) - {" "})]
        backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], 0))
        backend.pre_tokenizer = pre_tokenizers.Metaspace()
        backend.post_processor = processors.TemplateProcessing(
            "$A:0 <sep>:0 <cls>:2", special_tokens=[("<sep>", 1), ("<cls>", 2)]
        )
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=backend,
            pad_token="<pad>",
            padding_side="left",
            model_input_names=["input_ids", "token_type_ids", "attention_mask"],
        )
        sizes = {"d_model": 32, "n_layer": 2, "n_head": 4, "d_inner": 48, "pad_token_id": 3}
    else:
        tokenizer = transformers.AutoTokenizer.from_pretrained(fetch(ModelRef(minilm)).path)
        sizes = {"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 48} if kind == "distilbert" else SMALL
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), initializer_range=0.3, **sizes)
    head = transformers.AutoModel if kind == "xlnet" else transformers.AutoModelForMaskedLM
    head.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def test_sentence_model_gives_its_own_embedding(encode, minilm):
    means = np.stack([states.mean(axis=0) for states in plain_states(minilm, ENGLISH)])
    unit = means / np.linalg.norm(means, axis=1, keepdims=True)
    assert vectors(encode("bert", ENGLISH, model=minilm)) == pytest.approx(unit, abs=1e-5)
    assert vectors(encode("bert", ENGLISH, model=minilm, pooling="mean")) == pytest.approx(means, abs=1e-4)


def test_chinese_bert_agrees_with_transformers(encode, hub_model):
    model = hub_model("google-bert/bert-base-chinese")
    expected = np.stack([states[0] for states in plain_states(model, CHINESE)])
    assert centred_cosines(vectors(encode("bert", CHINESE, model=model, pooling="cls")), expected).min() > 0.9999


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta", "mpnet", "distilbert", "xlnet"])
def test_each_architecture_pools_in_a_batch_as_it_does_alone(encode, minilm, tmp_path, kind):
    texts = [*ENGLISH[:3], ENGLISH[3][: 60 if kind == "xlnet" else None].strip()]
    model = stand_in(kind, tmp_path, minilm)
    states = plain_states(model, texts)
    summaries = np.stack([one[-1 if kind == "xlnet" else 0] for one in states])
    assert vectors(encode("bert", texts, model=model, pooling="cls")) == pytest.approx(summaries, abs=1e-4)
    means = np.stack([one.mean(axis=0) for one in states])
    assert vectors(encode("bert", texts, model=model)) == pytest.approx(means, abs=1e-4)


def test_features_do_not_depend_on_the_batch(encode, minilm):
    alone = np.concatenate([vectors(encode("bert", [text], model=minilm)) for text in ENGLISH])
    assert vectors(encode("bert", ENGLISH, model=minilm)) == pytest.approx(alone, abs=1e-6)


def test_long_text_is_chunked_between_words_and_loses_none(encode, minilm):
    parts = ["the cat sat on the mat", "a dog ran up a hill", "antecedents of it all"]
    (whole,) = encode("bert", [" ".join(parts)], model=minilm, chunk_tokens=8)
    assert whole.values == pytest.approx(vectors(encode("bert", parts, model=minilm)), abs=1e-5)
    assert whole.times is None
    happy, sad = encode("bert", ["so " * 700 + ending for ending in ("happy", "sad")], model=minilm)
    assert len(happy.values) == 3
    assert (np.abs(happy.values - sad.values).max(axis=1) > 1e-3).tolist() == [False, False, True]


def test_chunks_carry_the_transcripts_times_and_confidence(encode, minilm):
    table = "start,end,text,confidence\n1,3,a b c,0.5\n4,6,d e f,0.5\n20,30,g h i j k l,0.5\n"
    (features,) = encode("bert", [Source("transcript", inline=table)], model=minilm, chunk_tokens=8)
    assert features.times.tolist() == [[1, 6], [20, 30]]
    assert features.quality == 0.5


def test_default_model_follows_the_language():
    def default(language):
        return ENCODERS.build("bert", {}).for_language(language).model

    assert default("zh") == default("zh-CN") == "hfl/chinese-macbert-base"
    assert default("en") == "sentence-transformers/all-mpnet-base-v2"
    assert "multilingual" in default(None)
    assert default("de") == default(None)


def test_chinese_never_goes_through_an_english_model(encode, minilm):
    *chinese, english = encode("bert", ["我不", CHINESE[1], "we ate 饺子 at home"], model=minilm)
    assert all(isinstance(result, Missing) and "language" in result.reason for result in chinese)
    assert english.values.shape == (1, 384)


def test_dense_module_of_a_sentence_model_is_applied(encode, minilm, tmp_path):
    from safetensors.numpy import save_file

    folder = shutil.copytree(fetch(ModelRef(minilm)).path, tmp_path / "model")
    modules = json.loads((folder / "modules.json").read_text())
    modules[2] |= {"path": "2_Dense", "type": "sentence_transformers.models.Dense"}
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "2_Dense").mkdir()
    (folder / "2_Dense/config.json").write_text('{"bias": true, "activation_function": "torch.nn.Tanh"}')
    weight, bias = np.eye(2, 384, dtype=np.float32), np.array([1, 0], np.float32)
    save_file({"linear.weight": weight, "linear.bias": bias}, folder / "2_Dense/model.safetensors")
    means = vectors(encode("bert", ENGLISH, model=minilm, pooling="mean"))
    assert vectors(encode("bert", ENGLISH, model=str(folder))) == pytest.approx(np.tanh(means[:, :2] + bias), abs=1e-5)


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
def test_missing_weights_are_an_error(encode, minilm, tmp_path, kind):
    model = stand_in(kind, tmp_path, minilm)
    config = json.loads((tmp_path / "config.json").read_text())
    config["num_hidden_layers" if kind == "bert" else "n_layers"] = 3
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match="lacks weights"):
        encode("bert", ENGLISH, model=model)


def test_missing_tokenizer_is_an_error(encode, minilm, tmp_path):
    model = stand_in("bert", tmp_path, minilm)
    for path in [*tmp_path.glob("*token*"), *tmp_path.glob("vocab*")]:
        path.unlink()
    with pytest.raises(UserError, match=r"tokenizer's files are missing|cannot be loaded"):
        encode("bert", ENGLISH, model=model)
